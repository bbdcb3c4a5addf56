"""The domain of the fuzz oracle: a value is its real result, and how far rounding may take it from there."""

from kernvet.values.bounds.domain import Bounds
from kernvet.values.bounds.records import Enclosure

__all__ = ["Bounds", "Enclosure"]
