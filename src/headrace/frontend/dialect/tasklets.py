"""The code of a tasklet, in which assigning to a connector writes through its memlet."""

import ast
from functools import partial
from typing import NoReturn

from headrace.frontend.control import Exit, operate
from headrace.frontend.dialect import streams
from headrace.frontend.dialect.memlets import Connector
from headrace.frontend.dialect.typing_executor import TypingExecutor
from headrace.frontend.emitter import Emitter
from headrace.frontend.functions import Function
from headrace.frontend.joins import Variable
from headrace.frontend.signals import Unsupported
from headrace.frontend.values import UNBOUND, Missing, Value, is_number


class TaskletCode(TypingExecutor):
    """Runs a tasklet's code.

    A stream or a dynamic output is written by each assignment, and any other at the end.
    """

    is_tasklet = True

    def __init__(
        self, e: Emitter, function: Function, connectors: list[Connector], end: Exit
    ) -> None:
        super().__init__(e, function, self._leave)
        self.marks_states = False
        self._connectors, self._end, self._own_frame = connectors, end, self.frame
        self._outputs = {x.name: x for x in connectors if x.syntax.is_output}
        self._liveness.captured |= self._outputs.keys()
        nodes = list(ast.walk(function.definition))
        owners = (x.value for x in nodes if isinstance(x, ast.Subscript | ast.Attribute))
        self._indexed = {x.id for x in owners if isinstance(x, ast.Name)}
        self._named = {x.id for x in nodes if isinstance(x, ast.Name)}
        self._updated = {getattr(x.target, "id", "") for x in nodes if isinstance(x, ast.AugAssign)}

    def start(self) -> NoReturn:
        arguments = {}
        for x in self._connectors:
            with self.at(x.syntax.statement):
                if not x.syntax.is_output:
                    arguments[x.name] = operate(self.e, partial(x.read, x.name in self._indexed))
                elif x.name not in self._named:
                    raise Unsupported(f"the output {x.name} is never assigned", "Assign to it.")
                elif x.name in self._indexed:
                    arguments[x.name] = x.indexable
                elif x.name in self._updated and x.is_dynamic and x.wcr is None:
                    arguments[x.name] = x.read(False)
        self.run(arguments)

    def _output(self, node: ast.expr) -> Connector | None:
        name = getattr(node, "id", "")
        is_own = self.frame.variable(name) == Variable(self._own_frame, name)
        return self._outputs.get(name) if is_own else None

    def _is_immediate(self, output: Connector) -> bool:
        is_stream = isinstance(output.data, streams.Stream)
        return output.is_dynamic or is_stream or output.name in self._indexed

    def assign(self, target: ast.expr, value: Value) -> None:
        with self.at(target):
            if isinstance(target, ast.Subscript) and (output := self._output(target.value)):
                return output.write(value, self.evaluate(target.slice))
            if output := self._output(target):
                value = operate(self.e, lambda: output.converted(value))
                if self._is_immediate(output):
                    output.write(value)
                if output.name in self._indexed:
                    return None
        return super().assign(target, value)

    def _leave(self, _: Value) -> NoReturn:
        for output in self._outputs.values():
            if not self._is_immediate(output):
                with self.at(output.syntax.statement):
                    value = self.e.state.get(Variable(self._own_frame, output.name), UNBOUND)
                    operate(self.e, partial(self._write_if_assigned, output, value))
        self.forget(self._own_frame, lambda _: True)
        self._end.jump()

    def _write_if_assigned(self, output: Connector, value: Value) -> None:
        if not isinstance(value := value if is_number(value) else self.e.definite(value), Missing):
            output.write(value)
