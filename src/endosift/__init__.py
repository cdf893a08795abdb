"""Frame triage and tissue classification for optical endomicroscopy. For research only."""

import lazy_loader

# The names are those in the stub beside this file. Each is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
