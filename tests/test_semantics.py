import importlib
import pkgutil

import pytest

from tests import semantics
from tests.support import agree, duplicate

CASES = [
    case
    for module in pkgutil.iter_modules(semantics.__path__, "tests.semantics.")
    for case in importlib.import_module(module.name).CASES
]


def label(function):
    return f"{function.__module__.rpartition('.')[2]}.{function.__name__}"


def raised_by(function, args):
    """The built-in class of the exception that NumPy raises, if any."""
    try:
        function(*duplicate(args, {}))
    except Exception as error:
        return next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
    return None


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("function", dict.fromkeys(function for function, _ in CASES), ids=label)
def test_matches_numpy(function):
    for make_arguments in (make for owner, make in CASES if owner is function):
        args = make_arguments()
        agree(function, *args, raises=raised_by(function, args))
