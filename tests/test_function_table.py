"""The table in the docs is the registry, and a case in `families` calls each of its entries."""

import operator
import sys

import numpy as np

from headrace.frontend import registry, translate
from headrace.frontend.calls import Calls
from headrace.frontend.expressions import Evaluator
from headrace.frontend.values import is_number, is_static, kind_of, options_of
from tests import families
from tests.test_families import FUNCTIONS
from tools import function_table

ITEM_ACCESS = {operator.getitem: "__getitem__", operator.setitem: "__setitem__"}


def test_the_page_is_current():
    assert function_table.PAGE.read_text(encoding="utf-8") == function_table.page()


def test_each_entry_has_a_case(monkeypatch):
    called, call = set(), Calls.call

    def recording(self, callee, /, *args, **keywords):
        caller = sys._getframe(1).f_locals.get("self")
        if isinstance(caller, Evaluator) and caller.function.file is not None:
            if callee is getattr or any(callee is x for x in ITEM_ACCESS):
                name = args[1] if callee is getattr else ITEM_ACCESS[callee]
                for owner in options_of(args[0]):
                    called.add((np.generic if is_number(owner) else kind_of(owner), name))
            if id(callee) not in registry.PURE or not is_static((*args, *keywords.values())):
                called.add(id(callee))
        return call(self, callee, *args, **keywords)

    monkeypatch.setattr(Calls, "call", recording)
    assert FUNCTIONS  # Importing them has registered their cases.
    for case in families.CASES:
        if not case.raises:
            translate(case.function, case.args, {})
    missing = [entry.name for entry in function_table.entries() if entry.key not in called]
    assert not missing, " ".join(missing)
