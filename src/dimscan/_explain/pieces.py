"""Cut work on a large array into pieces that stay in cache."""

_VALUES_AT_ONCE = 1 << 16


def pieces(count: int, width: int, values: int = _VALUES_AT_ONCE) -> list[slice]:
    """Of `count` rows or columns, each of which has `width` values. There is at least one piece."""
    step = values // width + 1
    return [slice(start, start + step) for start in range(0, max(count, 1), step)]
