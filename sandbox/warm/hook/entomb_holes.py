"""Fills the holes between Python's small objects.

New objects would go there, a few to each page, and a job would have to copy every such page.
"""

import ctypes

SIZE_CLASSES = range(16, 513, 16)
PAGE, POOL_HEADER_SIZE = 4096, 48
MOST_BYTES = 1 << 20  # For each class. Another allocator than pymalloc never shows a new pool.


def fill_holes() -> None:
    allocate = ctypes.PyDLL(None).PyObject_Malloc
    allocate.restype = ctypes.c_void_p
    for size in SIZE_CLASSES:
        for _ in range(MOST_BYTES // size):
            # A pool begins with the count of its objects. Python starts a new one only when the others are full.
            pool = allocate(size) - POOL_HEADER_SIZE
            if pool % PAGE == 0 and ctypes.c_uint.from_address(pool).value == 1:
                break
