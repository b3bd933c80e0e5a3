"""A course in a temporary directory, on which tests run pytest and `cot`."""

import json
import shutil
from importlib import import_module

# pytester undoes the imports that a test makes, and these libraries cannot be loaded twice.
import_module("cot.documents.plots")  # matplotlib
import_module("cot.training.store")  # torch


class TemporaryCourse:
    def __init__(self, pytester, source):
        self.pytester = pytester
        self.path = pytester.path
        self.directory = pytester.mkdir("claims")
        self.test_file = self.directory / "test_temporary.py"
        self.ledger_file = self.directory / "ledger.json"
        self.run_file = self.path / "run.json"
        self.test_file.write_text(source)
        (self.directory / "recipes.py").write_text("RECIPES = []")

    def edit_source(self, old, new):
        source = self.test_file.read_text()
        assert old in source
        self.test_file.write_text(source.replace(old, new))
        # Cached bytecode is keyed by size and mtime in seconds, and an edit may change neither.
        shutil.rmtree(self.directory / "__pycache__", ignore_errors=True)

    def run_pytest(self, *options, path="claims"):
        """Return the exit status, and the output with its whitespace collapsed."""
        result = self.pytester.runpytest(path, "--claims-json=run.json", *options)
        return result.ret, " ".join(f"{result.stdout}\n{result.stderr}".split())

    def accept(self, *options):
        status, output = self.run_pytest("--accept", *options)
        assert status == 0, output
        return output

    def read_claims(self):
        return {claim["id"]: claim for claim in json.loads(self.run_file.read_text())["claims"]}
