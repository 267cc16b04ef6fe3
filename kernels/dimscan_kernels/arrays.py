"""The one alias that both packages annotate with. It needs NumPy alone."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
