"""Fills the holes between Python's small objects, and those in malloc's heap.

New objects would go there, a few to each page, and a job would have to copy every such page.
"""

import ctypes

SIZE_CLASSES = range(16, 513, 16)
PAGE, POOL_HEADER_SIZE = 4096, 48
MOST_BYTES = 1 << 20  # For each class. Another allocator than pymalloc never shows a new pool.
# The large ones come first, since each takes a call. glibc keeps a list of its own for each of the small ones.
MALLOC_SIZES = (16 << 10, 4 << 10, *range(1032, 0, -16))
MOST_CALLS = 2000  # For each of those, since another malloc than glibc's has no such heap.

api = ctypes.PyDLL(None)
api.PyObject_Malloc.restype = api.malloc.restype = api.sbrk.restype = ctypes.c_void_p


def fill_pools() -> None:
    for size in SIZE_CLASSES:
        for _ in range(MOST_BYTES // size):
            # A pool begins with the count of its objects. Python starts a new one only when the others are full.
            pool = api.PyObject_Malloc(size) - POOL_HEADER_SIZE
            if pool % PAGE == 0 and ctypes.c_uint.from_address(pool).value == 1:
                break


def fill_heap() -> None:
    """malloc goes past the heap's present end only when no hole fits."""
    end = api.sbrk(ctypes.c_long(0))
    for size in MALLOC_SIZES:
        for _ in range(MOST_CALLS):
            if api.malloc(size) >= end:
                break
