"""How one of the caller's arrays keeps its elements, where C cannot simply index it.

The graph and the loop passes see ordinary values. `passes/byte_order.py` puts a swap around each access at the end,
and the C printer spells an unaligned one.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Encoding:
    swapped: bool = False  # the bytes of each number are in the other order
    aligned: bool = True
    in_bytes: bool = False  # its strides are no whole number of elements, as in a packed record, so they count bytes

    @property
    def is_plain(self) -> bool:
        return self == PLAIN

    def unit(self, itemsize: int) -> int:
        """The bytes that a stride of 1 stands for."""
        return 1 if self.in_bytes else itemsize


PLAIN = Encoding()
