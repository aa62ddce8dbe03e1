"""Select, audit, sign and package synthetic histology images from one manifest.

`__init__.pyi` lists the public names. Each loads its module on first use, so importing the package is quick.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
