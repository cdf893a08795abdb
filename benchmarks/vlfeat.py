"""VLFeat's dense SIFT through ctypes. It needs the shared library: Debian's libvlfeat1."""

import ctypes
import ctypes.util
import weakref

import numpy as np


class _Filter(ctypes.Structure):
    """The start of VlDsiftFilter, whose accessors are inline and so missing from the library."""

    _fields_ = (
        ("size_steps_bounds_and_geometry", ctypes.c_int * 13),
        ("use_flat_window", ctypes.c_int),
        ("window_size", ctypes.c_double),
        ("n_frames", ctypes.c_int),
        ("descriptor_size", ctypes.c_int),
        ("frames", ctypes.c_void_p),
        ("descriptors", ctypes.POINTER(ctypes.c_float)),
    )


class DenseSift:
    """The flat-window filter, set up once for frames of one shape, on the grid of `dense_sift`."""

    def __init__(self, shape, patch=20, step=10):
        self._library = library = ctypes.CDLL(ctypes.util.find_library("vl") or "libvl.so.1")
        library.vl_dsift_new_basic.restype = ctypes.POINTER(_Filter)
        height, width = shape
        cell = patch // 4
        self._filter = library.vl_dsift_new_basic(width, height, step, cell)
        weakref.finalize(self, library.vl_dsift_delete, self._filter)
        # VLFeat bounds the centres of the cells, not their edges.
        edge = cell // 2
        bounds = (edge, edge, width - 1 - edge, height - 1 - edge)
        self._filter.contents.size_steps_bounds_and_geometry[4:8] = bounds
        self._filter.contents.use_flat_window = 1

    def __call__(self, image):
        """Return (n, 128) descriptors, which the next call overwrites."""
        pixels = np.ascontiguousarray(image, np.float32)
        self._library.vl_dsift_process(self._filter, ctypes.c_void_p(pixels.ctypes.data))
        state = self._filter.contents
        return np.ctypeslib.as_array(state.descriptors, (state.n_frames, state.descriptor_size))
