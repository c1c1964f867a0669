"""What componentize-py imports at build time. The memory that results is where each run starts.

The standard library is there only during the build, so it is copied out, to be mounted later.
"""

import importlib
import os
import sys

import wit_world

# Test runners import these, which then costs no time.
_LOADED = """argparse ast asyncio bdb collections.abc configparser dataclasses datetime decimal
difflib doctest email.message email.parser fnmatch fractions glob importlib.metadata
importlib.resources inspect json logging pathlib pdb platform pprint random runpy shlex shutil site
socket subprocess tempfile textwrap threading tomllib traceback typing unittest unittest.mock uuid
xml.etree.ElementTree zipfile"""

for name in _LOADED.split():
    importlib.import_module(name)

for folder, folders, files in os.walk("/python"):
    folders[:] = [name for name in folders if name not in ("__pycache__", "test", "idlelib")]
    os.makedirs(copy := os.path.dirname(__file__) + folder)
    for name in files:
        with open(f"{folder}/{name}", "rb") as source, open(f"{copy}/{name}", "wb") as target:
            target.write(source.read())


class WitWorld(wit_world.WitWorld):
    def run(self, source: str, request: str) -> int:
        module = sys.modules["_korg"] = type(sys)("_korg")
        exec(compile(source, "<korg>", "exec"), vars(module))
        return module.main(request, wit_world.lacks)
