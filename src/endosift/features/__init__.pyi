from .binary_patterns import dense_lbp as dense_lbp
from .binary_patterns import lbp as lbp
from .cooccurrence import glcm as glcm
from .core_patterns import silbp as silbp
from .gabor_filters import gabor as gabor
from .grey_levels import entropy as entropy
from .hog_blocks import hog as hog
from .sift import dense_sift as dense_sift
