"""Descriptors and coders as scikit-learn transformers.

A set of frames is a 3-D array, or a list of 2-D arrays whose shapes may differ. A frame's field is
given by masking what lies outside it, with `numpy.ma`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from endosift import features
from endosift._types import Array, Mask
from endosift.coding import CoderSettings, encode, encode_and_pool, fit_codebook
from endosift.coding.codebook import MAX_DESCRIPTORS, as_rows
from endosift.coding.settings import POOLINGS, check_choice
from endosift.errors import InputError
from endosift.features.cooccurrence import MEASURES
from endosift.features.local import LOCAL_DESCRIPTORS

_FRAME_DESCRIPTORS = {"lbp": features.lbp, "glcm": features.glcm, "entropy": features.entropy}

Descriptor = str | Callable[..., Any]


class _Transformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The base of transformers whose samples are arrays, and not rows."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


class _Stateless(_Transformer):
    def fit(self, X: Iterable[Array], y: object = None) -> Self:
        """Return the transformer as it is: there is nothing to learn."""
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


class FrameDescriptor(_Stateless):
    """Describe each frame by one vector.

    Parameters
    ----------
    descriptor : {"lbp", "glcm", "entropy"} or callable
        A callable is ``f(image, mask=mask, **options) -> (d,) array``; the mask may be None.
    options : dict, optional
        The descriptor's own settings, such as ``{"radius": 2, "n_points": 16}``.

    Examples
    --------
    >>> FrameDescriptor("lbp", {"n_points": 4, "radius": 1}).get_feature_names_out().tolist()
    ['lbp_0', 'lbp_1', 'lbp_2', 'lbp_3', 'lbp_4', 'lbp_5']
    """

    def __init__(self, descriptor: Descriptor = "lbp", options: Mapping[str, Any] | None = None):
        self.descriptor = descriptor
        self.options = options

    def transform(self, X: Iterable[Array]) -> Array:
        """Describe frames.

        Parameters
        ----------
        X : sequence of (height, width) arrays
            Masked arrays are described where they are not masked.

        Returns
        -------
        (n_frames, d) array
        """
        return np.vstack([self._describe(image, mask) for image, mask in _frames(X)])

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """Name the columns of `transform`, as `endosift features` does.

        Parameters
        ----------
        input_features : ignored
            Frames have no columns to name.

        Returns
        -------
        (d,) object array of str
            "glcm_contrast" and the like, "entropy", or the descriptor's name and a number.
        """
        name = _name(self.descriptor)
        if self.descriptor == "entropy":
            return np.array([name], object)
        if self.descriptor == "glcm":
            return _feature_names(name, MEASURES)
        return _feature_names(name, range(np.size(self._describe(_trial_frame(), None))))

    def _describe(self, image: Array, mask: Mask | None) -> Array:
        describe = _resolve(self.descriptor, _FRAME_DESCRIPTORS)
        return np.asarray(describe(image, mask=mask, **(self.options or {})))


class LocalDescriptor(_Stateless, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Describe each frame by a set of patches, for `BagOfCodes`.

    Parameters
    ----------
    descriptor : {"sift", "hog", "lbp", "gabor"} or callable
        A callable is ``f(image, patch, step, mask) -> (n, d) array`` with rows of unit length;
        the mask may be None.
    patch, step : int
        The side of a patch and the spacing of the grid, in pixels.

    Examples
    --------
    >>> frames = np.random.default_rng(0).random((2, 40, 40))
    >>> [patches.shape for patches in LocalDescriptor("sift").transform(frames)]
    [(9, 128), (9, 128)]
    """

    def __init__(self, descriptor: Descriptor = "sift", patch: int = 20, step: int = 10):
        self.descriptor = descriptor
        self.patch = patch
        self.step = step

    def transform(self, X: Iterable[Array]) -> list[Array]:
        """Describe the patches of frames.

        Parameters
        ----------
        X : sequence of (height, width) arrays
            Patches that touch a masked pixel are left out.

        Returns
        -------
        list of (n_patches, d) arrays
            One for each frame.
        """
        describe = _resolve(self.descriptor, LOCAL_DESCRIPTORS)
        return [describe(image, self.patch, self.step, mask) for image, mask in _frames(X)]

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """Name the columns of each array that `transform` gives.

        Parameters
        ----------
        input_features : ignored
            Frames have no columns to name.

        Returns
        -------
        (d,) object array of str
            The descriptor's name and a number, such as "sift_0".
        """
        (patches,) = self.transform([_trial_frame()])
        return _feature_names(_name(self.descriptor), range(patches.shape[1]))


class CoreDescriptor(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Describe rows of core values by their SILBP histograms.

    Parameters
    ----------
    bundle : Bundle
        The bundle whose ``sample`` gave the rows.
    order : int
        The ring of neighbours that each core is compared with.

    Attributes
    ----------
    n_features_in_ : int
        The number of cores.
    """

    def __init__(self, bundle: Any, order: int = 1):
        self.bundle = bundle
        self.order = order

    def fit(self, X: Array, y: object = None) -> Self:
        """Note the number of cores in `X`, an (n_frames, n_cores) array, and return self."""
        validate_data(self, X)
        return self

    def transform(self, X: Array) -> Array:
        """Describe frames.

        Parameters
        ----------
        X : (n_frames, n_cores) array

        Returns
        -------
        (n_frames, 8 * order + 2) array
            Each row sums to 1.
        """
        rows = validate_data(self, X, reset=False)
        return np.vstack([features.silbp(values, self.bundle, self.order) for values in rows])

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """Name the columns of `transform`.

        Parameters
        ----------
        input_features : ignored
            Every core adds to every column.

        Returns
        -------
        (8 * order + 2,) object array of str
            "silbp_0", "silbp_1" and so on.
        """
        return _feature_names("silbp", range(8 * self.order + 2))


class _Coding(ClassNamePrefixFeaturesOutMixin):  # type: ignore[misc]
    """What the two coding transformers share."""

    get_params: Callable[[], dict[str, Any]]

    def _fit_words(self, descriptors: Array, random: np.random.RandomState) -> Self:
        options = self.get_params()
        self.settings_ = CoderSettings(**{f.name: options[f.name] for f in fields(CoderSettings)})
        self.settings_.n_nearest(options["n_words"])
        self.codebook_ = fit_codebook(
            descriptors, options["n_words"], tree=options["tree"], seed=random.randint(2**31 - 1)
        )
        self._n_features_out = len(self.codebook_)
        return self


class DescriptorCoder(_Coding, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Learn a codebook from rows of descriptors, and turn each row into a sparse code.

    Rows are first scaled to unit length.

    Parameters
    ----------
    method : {"bow", "sc", "llc", "lsc"}
        The coder, as in `endosift.coding.encode`.
    n_words : int
        The size of the codebook.
    tree : bool
        Fit a binary vocabulary tree in place of flat k-means.
    k : int, optional
        The number of nearest words that a code may use. By default the method's own.
    penalty : float
        The weight, lambda, of sparsity or locality.
    sigma : float
        The distance over which the cost of a far word grows, for "llc" and "lsc".
    solver : {"active-set", "admm"}
        For "sc" and "lsc".
    random_state : int, RandomState or None
        Seeds the codebook.

    Attributes
    ----------
    codebook_ : Codebook
    settings_ : CoderSettings

    Examples
    --------
    >>> rows = np.random.default_rng(0).random((50, 8))
    >>> DescriptorCoder("bow", n_words=4).fit_transform(rows).shape
    (50, 4)
    """

    def __init__(
        self,
        method: str = "lsc",
        *,
        n_words: int = 256,
        tree: bool = False,
        k: int | None = None,
        penalty: float = 0.1,
        sigma: float = 0.5,
        solver: str = "active-set",
        random_state: Any = 0,
    ):
        self.method, self.n_words, self.tree, self.k = method, n_words, tree, k
        self.penalty, self.sigma, self.solver = penalty, sigma, solver
        self.random_state = random_state

    def fit(self, X: Array, y: object = None) -> Self:
        """Fit the codebook to `X`, an (n, d) array of descriptors, and return self."""
        rows = normalize(validate_data(self, X, ensure_min_samples=self.n_words))
        return self._fit_words(rows, check_random_state(self.random_state))

    def transform(self, X: Array) -> Any:
        """Encode descriptors.

        Parameters
        ----------
        X : (n, d) array

        Returns
        -------
        sparse (n, n_words) array
            Each row sums to 1.
        """
        check_is_fitted(self)
        rows = normalize(validate_data(self, X, reset=False))
        return encode(rows, self.codebook_, **asdict(self.settings_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class BagOfCodes(_Coding, _Transformer):
    """Learn a codebook from frames' local descriptors, and pool each frame's codes into a vector.

    Parameters
    ----------
    pooling : {"mean", "max"}
        How the codes of a frame's patches become one vector.
    method, n_words, tree, k, penalty, sigma, solver, random_state
        As for `DescriptorCoder`.

    Attributes
    ----------
    codebook_ : Codebook
    settings_ : CoderSettings

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> frames = np.random.default_rng(0).random((2, 60, 60))
    >>> model = make_pipeline(LocalDescriptor(), BagOfCodes("bow", n_words=2)).fit(frames)
    >>> model.get_feature_names_out().tolist()
    ['bagofcodes0', 'bagofcodes1']
    """

    def __init__(
        self,
        method: str = "lsc",
        *,
        pooling: str = "mean",
        n_words: int = 256,
        tree: bool = False,
        k: int | None = None,
        penalty: float = 0.1,
        sigma: float = 0.5,
        solver: str = "active-set",
        random_state: Any = 0,
    ):
        self.method, self.n_words, self.tree, self.k = method, n_words, tree, k
        self.penalty, self.sigma, self.solver = penalty, sigma, solver
        self.pooling, self.random_state = pooling, random_state

    def fit(self, X: Sequence[Array], y: object = None) -> Self:
        """Fit the codebook to a sample of `X`, an (n, d) array a frame, and return self."""
        check_choice("pooling", self.pooling, POOLINGS)
        random = check_random_state(self.random_state)
        sets = [as_rows(rows, "descriptors of a frame") for rows in X]
        share = MAX_DESCRIPTORS / max(sum(map(len, sets)), 1)
        sample = np.vstack([rows[random.random(len(rows)) < share] for rows in sets])
        return self._fit_words(sample, random)

    def transform(self, X: Iterable[Array]) -> Array:
        """Encode and pool the descriptors of frames.

        Parameters
        ----------
        X : sequence of (n_patches, d) arrays
            As `LocalDescriptor` gives them.

        Returns
        -------
        (n_frames, n_words) array
            Rows of unit length, or of zeros for a frame with no patch.
        """
        check_is_fitted(self)
        codebook, settings = self.codebook_, self.settings_
        return np.vstack([encode_and_pool(rows, codebook, settings, self.pooling) for rows in X])


def _resolve(descriptor: Descriptor, known: Mapping[str, Any]) -> Callable[..., Any]:
    if callable(descriptor):
        return descriptor
    check_choice("descriptor", descriptor, known)
    function: Callable[..., Any] = known[descriptor]
    return function


def _name(descriptor: Descriptor) -> str:
    return descriptor if isinstance(descriptor, str) else getattr(descriptor, "__name__", "feature")


def _feature_names(prefix: str, suffixes: Iterable[object]) -> Array:
    return np.array([f"{prefix}_{suffix}" for suffix in suffixes], object)


def _trial_frame() -> Array:
    """A frame to run a descriptor on, which is the only way to learn a callable's length."""
    return np.random.default_rng(0).integers(256, size=(256, 256), dtype=np.uint8)


def _frames(frames: Iterable[Array]) -> Iterator[tuple[Array, Mask | None]]:
    for frame in frames:
        if np.ndim(frame) != 2:
            raise InputError(f"A frame has shape {np.shape(frame)}. Give a sequence of 2-D arrays.")
        yield np.ma.getdata(frame), ~np.ma.getmaskarray(frame) if np.ma.is_masked(frame) else None
