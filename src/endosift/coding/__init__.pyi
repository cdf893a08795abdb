from .codebook import Codebook as Codebook
from .codebook import fit_codebook as fit_codebook
from .encoding import encode as encode
from .pooling import encode_and_pool as encode_and_pool
from .settings import CoderSettings as CoderSettings
