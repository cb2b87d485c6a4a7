"""The geometry of a convolution: its window, its result's shape, and its result's memory format."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tenorite.errors import LaunchError
from tenorite.lang.slides import MAX_SIDE
from tenorite.lang.windows import WindowAxis, window_axes
from tenorite.ops import plans
from tenorite.ops.lines import is_integer
from tenorite.ops.type_aliases import Shape

Pair = tuple[int, int]


class Window(NamedTuple):
    """The arguments of `tn.im2col`, each for the rows and then the columns."""

    size: Pair
    stride: Pair
    padding: tuple[Pair, Pair]
    dilation: Pair

    @property
    def axes(self) -> tuple[WindowAxis, ...]:
        return window_axes(*self)

    def counts(self, height: Any, width: Any) -> tuple[Any, Any]:
        """Return the number of windows down and across an image."""
        down, across = self.axes
        return down.slide.count(height), across.slide.count(width)


POINTWISE = Window((1, 1), (1, 1), ((0, 0), (0, 0)), (1, 1))


class Settings(NamedTuple):
    """The options of a call, once they have been checked."""

    stride: Pair
    padding: tuple[Pair, Pair] | None
    """It is None for "same", which depends on the window's size."""
    dilation: Pair
    groups: int

    @property
    def keywords(self) -> dict[str, Any]:
        """The arguments of `conv2d` that give these settings."""
        return self._asdict() | {"padding": self.padding or "same"}


def check_settings(
    stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: Any = 1
) -> Settings:
    if isinstance(padding, str) and padding not in ("same", "valid"):
        raise LaunchError(f'conv2d: padding must be numbers, "same" or "valid", not {padding!r}')
    if not is_integer(groups) or groups < 1:
        raise LaunchError(f"conv2d: groups must be a positive integer, not {groups!r}")
    _, stride, sides, dilation = _window(
        1, stride, 0 if isinstance(padding, str) else padding, dilation
    )
    if (is_same := isinstance(padding, str) and padding == "same") and stride != (1, 1):
        raise LaunchError(f'conv2d: padding="same" needs a stride of 1, not {stride}')
    return Settings(stride, None if is_same else sides, dilation, int(groups))


def _window(size: Any, stride: Any, padding: Any, dilation: Any) -> Window:
    try:
        down, across = window_axes(size, stride, padding, dilation)
    except ValueError as error:
        raise LaunchError(f"conv2d: {error}") from None
    size, stride, dilation, *_ = zip(down, across, strict=True)
    return Window(size, stride, (down[3:], across[3:]), dilation)


def window_for(settings: Settings, height: int, width: int) -> Window:
    """Return the window of a filter. As in torch, "same" puts an odd pixel of padding last."""
    stride, padding, dilation, _ = settings
    reaches = (height - 1) * dilation[0], (width - 1) * dilation[1]
    same = [(reach // 2, reach - reach // 2) for reach in reaches]
    return _window((height, width), stride, padding or same, dilation)


def result_shape(settings: Settings, x: Shape, w: Shape) -> Shape:
    """Check that the shapes suit each other and the options."""
    shapes, groups = f"conv2d: x has shape {x} and w has {w}", settings.groups
    if len(x) not in (3, 4) or len(w) != 4:
        raise LaunchError(f"{shapes}, but x needs three or four axes, and w four")
    if w[0] % groups:
        raise LaunchError(f"{shapes}, but groups={groups} must divide the {w[0]} filters of w")
    if x[-3] != w[1] * groups:
        raise LaunchError(f"{shapes}; with groups={groups}, x must have {w[1] * groups} channels")
    if not (w[2] and w[3]):
        raise LaunchError(f"{shapes}, but the window of w cannot be empty")
    if x[-2] > MAX_SIDE or x[-1] > MAX_SIDE:
        raise LaunchError(f"{shapes}, but an image of x has at most {MAX_SIDE} rows or columns")
    rows, columns = plans.decide(window_for, settings, w[2], w[3]).counts(*x[-2:])
    if rows < 1 or columns < 1:
        raise LaunchError(f"{shapes}, so the window of w is larger than a padded image of x")
    return *x[:-3], w[0], rows, columns


def traced_shape(settings: Settings, x: Sequence[Any], w: Sequence[Any]) -> tuple[Any, ...]:
    """Return the result's shape for a call that has been checked. Its sizes may be symbolic."""
    if settings.padding is None:
        return *x[:-3], w[0], *x[-2:]
    ends = zip(*settings.padding, strict=True)
    down, across = map(WindowAxis, w[2:], settings.stride, settings.dilation, *ends)
    return *x[:-3], w[0], down.slide.count(x[-2]), across.slide.count(x[-1])


def result_order(x: Any, x_strides: Sequence[Any], w: Any, w_strides: Sequence[Any]) -> Shape:
    """Return the result's order of axes in memory. Its channels are last if either input's are."""
    is_batched = len(x) == 4
    if not is_batched:
        x, x_strides = (1, *x), (x[0] * x_strides[0], *x_strides)
    if _is_channels_last(x, x_strides) or _is_channels_last(w, w_strides):
        return (0, 2, 3, 1) if is_batched else (1, 2, 0)
    return ()


def _is_channels_last(shape: Sequence[Any], strides: Sequence[Any]) -> bool:
    """Return whether the strides rise from channels to columns, rows and images.

    If they would do so in the usual order too, as for one pixel, that order is preferred.
    """
    reach = 1
    for axis in (1, 3, 2):
        if abs(strides[axis]) < reach or not shape[axis]:
            return False
        reach = abs(strides[axis]) * shape[axis]
    return bool(shape[0] and abs(strides[1]) != reach <= abs(strides[0]))
