"""Link prediction for social networks.

The public names are listed in `__init__.pyi`. They load lazily, so that `import rpdlc` is fast.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
