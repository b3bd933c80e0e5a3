#!/usr/bin/env bash
# Regenerate the files that tests/test_migrations.py reads, by running the two released commits.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
root=$here/../..

for commit in 00e09b0 bc0f3d3; do
    source=$(mktemp -d)
    git -C "$root" archive $commit | tar -x -C "$source"
    mkdir -p "$source/course/claims"
    cd "$source/course"
    export PYTHONPATH=$source:$here COT_CACHE=$PWD/cache

    cp "$here/coins.txt" claims/test_coins.py
    if [ $commit = bc0f3d3 ]; then cp "$here/dice.txt" claims/test_dice.py; fi
    python -m pytest claims --accept --evidence all
    python -m pytest claims --accept
    python -m pytest claims --claims-json run.json
    python -m cot report --from run.json --out report
    python "$here/echo_recipe.py"
    python -m cot eval --model two-hop --data two-hop --method scratchpad --limit 4 --out eval
    mkdir submissions
    cp "$root/tests/solutions/plain.py" submissions/ann.py
    python -m cot grade submissions --out grades --exercise plurality --no-sandbox

    rm -rf cache/checked claims/__pycache__
    find . -name '*.lock' -delete
    # One archive, so that no tool reformats the files or converts their line endings.
    rm -f "$here/$commit.zip"
    python -m zipfile -c "$here/$commit.zip" claims run.json report \
        checkpoints cache eval submissions grades
done
