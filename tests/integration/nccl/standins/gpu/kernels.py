"""What NCCL's operations do on the device, for both backends."""

import functools

import torch

_REDUCTIONS = {"MIN": torch.minimum, "MAX": torch.maximum}
#: The members of these may rightly give tensors of different sizes.
_UNEVEN = ("all_to_all", "scatter", "barrier")


def is_read(tensors):
    """torch reads such results on the CPU at once, so the call waits for them."""
    return any(not tensor.is_floating_point() for tensor in tensors)


def collective(communicator, place, name, inputs, outputs, options):
    moves = is_read(inputs + outputs)
    if not moves:
        _fill(inputs, outputs)
    sizes = [(tensor.numel(), tensor.dtype) for tensor in inputs]
    form = name, None if name in _UNEVEN else str(sizes)

    root = getattr(options, "rootRank", 0)
    reduction = options.reduceOp.op.name if "reduce" in name else None

    def kernel():
        said = communicator.collective(form, [_values(t) for t in inputs] if moves else None)
        if moves:
            given = [[torch.tensor(values, dtype=torch.int64) for values in one] for one in said]
            _write(outputs, _combine(name, place, given, root, reduction))

    return kernel


def transfer(communicator, place, messages):
    """Each message is a route and a tensor."""
    for (source, _), tensor in messages:
        if source != place and not is_read([tensor]):
            tensor.detach().zero_()

    def kernel():
        offers = [(route, _values(t) if is_read([t]) else None) for route, t in messages]
        for (route, tensor), data in zip(messages, communicator.transfer(offers), strict=True):
            if route[0] != place and data is not None:
                _write([tensor], [torch.tensor(data)])

    return kernel


def _values(tensor):
    return tensor.flatten().tolist()


def _fill(inputs, outputs):
    for tensor in outputs:
        if all(tensor.data_ptr() != each.data_ptr() for each in inputs):
            tensor.detach().fill_(0.01)


def _combine(name, place, given, root, reduction):
    if name in ("broadcast", "scatter"):
        own = given[root]
        return own if name == "broadcast" else own[place : place + 1]
    if name in ("all_gather", "gather"):
        return [tensor for column in zip(*given, strict=True) for tensor in column]
    if name == "all_to_all":
        return [torch.cat(row).chunk(len(given))[place] for row in given]
    reduce = _REDUCTIONS.get(reduction, torch.add)
    reduced = [functools.reduce(reduce, column) for column in zip(*given, strict=True)]
    return [torch.cat(reduced).chunk(len(given))[place]] if name == "reduce_scatter" else reduced


def _write(outputs, results):
    flat, start = torch.cat(results), 0
    for tensor in outputs:
        tensor.copy_(flat[start : start + tensor.numel()].view(tensor.shape))
        start += tensor.numel()
