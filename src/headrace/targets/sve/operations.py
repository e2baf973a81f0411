"""How SVE spells the operations of `expr/ops.py`. One that is not here runs lane by lane.

Spellings are keyed by the dtype kinds of the first operand. `$a` to `$c` are the operands, `$p` the
predicate, `$t` the suffix of the first operand's vector type, and `$bits` the width of a lane.
"""

import re

from headrace.expr import Apply, Expr, Op, Type, is_op, value_of

_SIGN_BIT = "svreinterpret_u$size(svdup_$t(-0.0))"
_REST = "svmls_x($p, $a, svdiv_x($p, $a, $b), $b)"  # A division by zero gives zero.
_FMOD = f"svsel(svcmpeq($p, $b, 0), $b, {_REST})"
_OTHER_SIGN = f"svcmpne(svcmplt($p, sveor_x($p, {_FMOD}, $b), 0), {_FMOD}, 0)"
_FROM_THE_END = "svadd_m(svcmplt($p, $a, 0), $a, $b)"
_AND, _OR, _XOR = (f"sv{name}_z($p, $a, $b)" for name in ("and", "orr", "eor"))
_EQUAL, _UNEQUAL, _IS_NAN = "svcmpeq($p, $a, $b)", "svcmpne($p, $a, $b)", "svcmpuo($p, $a, $a)"
_EITHER = "svorr_z($p, "


def _plain(name: str, operands: str = "$a, $b") -> str:
    return f"sv{name}_x($p, {operands})"


def _by_parts(real: str, joining: str = "svcreate2(") -> str:
    parts = (re.sub(r"\$[ab]", rf"svget2(\g<0>, {k})", real) for k in (0, 1))
    return f"{joining}{', '.join(parts)})"


def _below(index: str) -> str:
    return f"svcmplt($p, svreinterpret_u64({index}), svreinterpret_u64($b))"


_SPELLINGS: dict[str, dict[str, str]] = {
    "add": {"b": _OR, "iuf": _plain("add"), "c": _by_parts(_plain("add"))},
    "subtract": {"iuf": _plain("sub"), "c": _by_parts(_plain("sub"))},
    "multiply": {"b": _AND, "iuf": _plain("mul"), "c": "hr_svmul_$t($p, $a, $b)"},
    "divide": {"f": _plain("div")},
    "floor_divide": {"u": _plain("div"), "i": f"svsub_m({_OTHER_SIGN}, {_plain('div')}, 1)"},
    "remainder": {"u": _FMOD, "i": f"svadd_m({_OTHER_SIGN}, {_FMOD}, $b)"},
    "fmod": {"iu": _FMOD},
    "fma": {"f": _plain("mad", "$a, $b, $c")},
    "negative": {
        "if": _plain("neg", "$a"),
        "u": _plain("subr", "$a, 0"),
        "c": _by_parts(_plain("neg", "$a")),
    },
    "absolute": {"bu": "$a", "if": _plain("abs", "$a"), "c": "hr_svabs_$t($p, $a)"},
    "fabs": {"f": _plain("abs", "$a")},
    "conjugate": {"iuf": "$a", "c": "svset2($a, 1, svneg_x($p, svget2($a, 1)))"},
    "real": {"c": "svget2($a, 0)"},
    "imag": {"c": "svget2($a, 1)"},
    "complex": {"f": "svcreate2($a, $b)"},
    "reciprocal": {"f": _plain("divr", "$a, 1")},
    "sqrt": {"f": _plain("sqrt", "$a")},
    "sign": {
        "u": _plain("min", "$a, 1"),
        "i": "svmax_x($p, svmin_x($p, $a, 1), -1)",
        "f": "svdup_${t}_m(svdup_${t}_m(svabs_x($p, $a), svcmpgt($p, $a, 0), 1), "
        "svcmplt($p, $a, 0), -1)",
    },
    "floor": {"biu": "$a", "f": _plain("rintm", "$a")},
    "ceil": {"biu": "$a", "f": _plain("rintp", "$a")},
    "trunc": {"biu": "$a", "f": _plain("rintz", "$a")},
    "rint": {"f": _plain("rintn", "$a")},
    **{x: {"f": _plain("mul", "$a, ($T)HR_PI / 180")} for x in ("radians", "deg2rad")},
    **{x: {"f": _plain("mul", "$a, 180 / ($T)HR_PI")} for x in ("degrees", "rad2deg")},
    "equal": {"b": f"svnot_z($p, {_XOR})", "iuf": _EQUAL, "c": _by_parts(_EQUAL, "svand_z($p, ")},
    "not_equal": {"b": _XOR, "iuf": _UNEQUAL, "c": _by_parts(_UNEQUAL, _EITHER)},
    "less": {"b": "svbic_z($p, $b, $a)", "iuf": "svcmplt($p, $a, $b)"},
    "less_equal": {"b": "svorn_z($p, $b, $a)", "iuf": "svcmple($p, $a, $b)"},
    "maximum": {"b": _OR, "iuf": _plain("max")},
    "minimum": {"b": _AND, "iuf": _plain("min")},
    "fmax": {"b": _OR, "iu": _plain("max"), "f": _plain("maxnm")},
    "fmin": {"b": _AND, "iu": _plain("min"), "f": _plain("minnm")},
    "python_max": {"f": "svsel(svcmpgt($p, $b, $a), $b, $a)"},
    "python_min": {"f": "svsel(svcmplt($p, $b, $a), $b, $a)"},
    "clip": {"iuf": "svmin_x($p, svmax_x($p, $a, $b), $c)"},
    "blend": {"iu": "svsel($c, $a, $b)"},
    "logical_and": {"b": _AND},
    "logical_or": {"b": _OR},
    "logical_xor": {"b": _XOR},
    "logical_not": {"b": "svnot_z($p, $a)"},
    "bitwise_and": {"b": _AND, "iu": _plain("and")},
    "bitwise_or": {"b": _OR, "iu": _plain("orr")},
    "bitwise_xor": {"b": _XOR, "iu": _plain("eor")},
    "invert": {"b": "svnot_z($p, $a)", "iu": _plain("not", "$a")},
    # A count of a lane's width or more shifts everything out, as in NumPy.
    "left_shift": {"iu": _plain("lsl", "$a, svreinterpret_u$bits($b)")},
    "right_shift": {"i": _plain("asr", "$a, svreinterpret_u$bits($b)"), "u": _plain("lsr")},
    "bitwise_count": {"i": _plain("cnt", "svabs_x($p, $a)"), "u": _plain("cnt", "$a")},
    "isnan": {"f": _IS_NAN, "c": _by_parts(_IS_NAN, _EITHER)},
    "isinf": {"f": "svacge($p, $a, INFINITY)"},
    "isfinite": {"f": "svaclt($p, $a, INFINITY)"},
    "signbit": {"f": "svcmplt($p, svreinterpret_s$size($a), 0)"},
    "copysign": {
        "f": "svreinterpret_$t(svorr_x($p, svreinterpret_u$size(svabs_x($p, $a)), "
        f"svand_x($p, svreinterpret_u$size($b), {_SIGN_BIT})))"
    },
    "wrap_index": {"i": f"svadd_z({_below(_FROM_THE_END)}, {_FROM_THE_END}, 0)"},
    "in_range": {"i": _below("$a")},
    **{
        f"checked_{name}": {"i": f"hr_checked_{name}_lanes(call, $p, $a, $b)"}
        for name in ("add", "subtract", "multiply")
    },
}

# Their results may not fit a type that is narrower than the lane.
WRAPPING = (
    *("add", "subtract", "multiply", "negative", "absolute"),
    *("floor_divide", "invert", "left_shift"),
)

# The instruction that combines all lanes. A NaN never enters the total of Python's `max` or `min`.
REDUCTIONS = {
    "add": "svaddv", "bitwise_and": "svandv", "bitwise_or": "svorv", "bitwise_xor": "sveorv",
    "maximum": "svmaxv", "python_max": "svmaxv", "minimum": "svminv", "python_min": "svminv",
}  # fmt: skip


def spelling(op: Op, operand: Type) -> str | None:
    forms = _SPELLINGS.get(op.name, {})
    return next((text for kinds, text in forms.items() if operand.kind in kinds), None)


def constant_divisor(x: Expr) -> int | None:
    """The divisor of an integer quotient or remainder, if it is known and above one."""
    if not (x.type.is_integer and is_op(x, "floor_divide", "remainder")):
        return None
    divisor = value_of(x.operands[1])
    return divisor if divisor is not None and divisor > 1 else None


def without_division(x: Apply, bits: int) -> str | None:
    """A spelling by shifts or a product, which take a few cycles where a division takes twenty."""
    if (divisor := constant_divisor(x)) is None:
        return None
    shift, is_signed = (divisor - 1).bit_length(), x.type.kind == "i"
    if divisor == 1 << shift:
        if is_op(x, "remainder"):
            return _plain("and", f"$a, {divisor - 1}u")
        return _plain("asr" if is_signed else "lsr", f"$a, {shift}")
    if not is_signed and 8 * x.type.size == bits:
        return None  # The reciprocal would need one bit more than a lane has.
    # For a negative `a`, `a // d` is `~(~a // d)`.
    signs, reciprocal = _plain("asr", f"$a, {bits - 1}"), (1 << bits - 1 + shift) // divisor + 1
    dividend = f"svreinterpret_u$bits({_plain('eor', f'$a, {signs}')})" if is_signed else "$a"
    quotient = _plain("lsr", f"{_plain('mulh', f'{dividend}, {reciprocal}u')}, {shift - 1}")
    quotient = _plain("eor", f"svreinterpret_$t({quotient}), {signs}") if is_signed else quotient
    return _plain("mls", f"$a, {quotient}, $b") if is_op(x, "remainder") else quotient
