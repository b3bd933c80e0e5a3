"""The places that say what to install agree."""

import re
import tomllib

from cot.places import ROOT


def test_claims_group_is_subset_of_dependencies():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    assert set(settings["dependency-groups"]["claims"]) <= set(settings["project"]["dependencies"])


def test_every_script_installs_the_same_torch():
    scripts = ["Makefile", "cot/cli/course/workflow.txt", "cot/grading/lms/gradescope.py"]
    texts = [(ROOT / script).read_text(encoding="utf-8") for script in scripts]
    pins = [re.search(r"torch==[\d.]+", text)[0] for text in texts]
    assert len(set(pins)) == 1
