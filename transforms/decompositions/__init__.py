"""How coarse ops are written in simpler ones, for targets that lack them. Importing the package registers them all."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
