"""Writes an empty crate that has all the outside dependencies of the workspace.

Cargo compiles a dependency once for each set of features. A package that depends on this crate
gets the sets of `cargo test --workspace`. Reads the output of `cargo metadata --no-deps`.
"""

import json
import sys
from pathlib import Path

features: dict[tuple[str, str], set[str]] = {}
for package in json.load(sys.stdin)["packages"]:
    for dependency in package["dependencies"]:
        if dependency["source"]:
            wanted = features.setdefault((dependency["name"], dependency["req"]), set())
            wanted.update(dependency["features"])
            if dependency["uses_default_features"]:
                wanted.add("default")

lines = ["[package]", 'name = "every-feature"', 'edition = "2024"', "[dependencies]"]
for name in sorted({name for name, _ in features}):
    uses = {version: wanted for (other, version), wanted in features.items() if other == name}
    wanted = set().union(*uses.values())
    lines.append(
        f'{name} = {{ version = "{", ".join(uses)}",'
        f" default-features = {json.dumps('default' in wanted)},"
        f" features = {json.dumps(sorted(wanted - {'default'}))} }}"
    )

folder = Path(sys.argv[1])
(folder / "src").mkdir(parents=True)
(folder / "src/lib.rs").touch()
(folder / "Cargo.toml").write_text("\n".join(lines) + "\n")
