"""Which subgraph is the model, what its tensors are called, and which of its operators a cut needs."""

from __future__ import annotations

from collections.abc import Collection, Iterable

import attrs

from irc.frontends.tflite.model import Model, Operator, Signature, Subgraph, Tensor
from irc.ir import OptionError
from irc.ir.errors import look_up

DEFAULT_SIGNATURE = "serving_default"


@attrs.frozen
class Ports:
    """A signature's keys and the tensors' own names both name tensors. Where they clash, the key wins."""

    signature: Signature
    by_name: dict[str, Tensor]

    def as_input(self, name: str) -> Tensor | None:
        return self.signature.inputs.get(name) or self.by_name.get(name) or self.signature.outputs.get(name)

    def as_output(self, name: str) -> Tensor | None:
        return self.signature.outputs.get(name) or self.as_input(name)

    def names(self) -> set[str]:
        return {*self.by_name, *self.signature.inputs, *self.signature.outputs}


def find_ports(model: Model, key: str | None) -> Ports:
    """Those of the signature `key`. By default they are `serving_default`, or else those of the first subgraph."""
    signatures = {signature.key: signature for signature in model.signatures}
    first = model.subgraphs[0]
    if key is not None and not signatures:
        raise OptionError("--signature: the file has no signatures")
    if key is not None or DEFAULT_SIGNATURE in signatures:
        chosen = look_up("signature", DEFAULT_SIGNATURE if key is None else key, signatures)
    else:
        inputs, outputs = ({tensor.name: tensor for tensor in side} for side in (first.inputs, first.outputs))
        unsigned = Signature("", first, inputs, outputs)
        chosen = next((signature for signature in model.signatures if signature.subgraph is first), unsigned)
    keyed = set(chosen.inputs.values())
    unlisted = {tensor.name: tensor for tensor in chosen.subgraph.inputs if tensor not in keyed}
    chosen = attrs.evolve(chosen, inputs=chosen.inputs | unlisted)
    return Ports(chosen, {tensor.name: tensor for tensor in chosen.subgraph.tensors})


def needed_operators(
    model: Model, subgraph: Subgraph, outputs: Iterable[Tensor], given: Collection[Tensor], keeps_state: bool
) -> tuple[list[Operator], set[Tensor]]:
    """The operators that lead from `given` to `outputs`, or with `keeps_state` to a variable, and what they read."""
    wanted, operators = set(outputs), []
    for operator in reversed(subgraph.operators):
        inputs = [tensor for tensor in operator.inputs if tensor]
        may_use_state = bool(model.callees(operator)) or any(tensor.is_variable for tensor in inputs)
        is_read = any(tensor in wanted and tensor not in given for tensor in operator.outputs)
        if is_read or (keeps_state and (may_use_state or operator.op == "ASSIGN_VARIABLE")):
            operators.append(operator)
            wanted.update(inputs)
            keeps_state |= may_use_state or operator.op == "READ_VARIABLE"
    return operators[::-1], wanted
