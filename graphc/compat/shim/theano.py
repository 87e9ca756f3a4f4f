"""Installs the alias in a new worker process. Only `install` puts this folder on the path."""

import importlib
import os
import sys

import graphc.compat

del sys.modules[__name__]
graphc.compat.install(os.environ.get(graphc.compat._NAMES_SWITCH) != "0")
importlib.import_module(__name__)
