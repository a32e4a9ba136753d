"""Includes point one way, in the order that ARCHITECTURE.md gives, calls form no cycle, and
every route says on which host it runs."""

import graphlib
import json
import os
import re
import subprocess

from harness import BUILD, ROOT


# Firsthand's own routes extend Vercel's API, and the operator's show its objects. No other API may
# build on one that lies beside it.
EXTENSIONS = {("api/native", "api/vercel"), ("api/operator", "api/vercel")}


def layer_of(path, layers):
    """The innermost of `layers` that holds a path under src/."""
    return max((layer for layer in layers if path.startswith(f"{layer}/")), key=len, default=None)


def may_include(layer, other, layers):
    """A nested layer may include the one around it, but never one that lies beside it there."""
    if layer == other or layer.startswith(f"{other}/") or (layer, other) in EXTENSIONS:
        return True
    if "/" in layer and layer.rpartition("/")[0] == other.rpartition("/")[0]:
        return False
    return layers.index(layer) < layers.index(other)


def forbidden_includes(sources, layers):
    """`sources` maps paths under src/ to their text, and `layers` lists folders from the top."""
    return [
        f"src/{path} includes {included}"
        for path, text in sources.items()
        for included in re.findall(r'#include "(\w+/[^"]+)"', text)
        if not (other := layer_of(included, layers))
        or not may_include(layer_of(path, layers), other, layers)
    ]


def test_a_folder_includes_only_from_those_below_it():
    src = ROOT / "src"
    layers = re.findall(r"(?m)^\| `src/([\w/]*\w)/?`", (ROOT / "ARCHITECTURE.md").read_text())
    assert {folder.name for folder in src.iterdir()} <= set(layers)
    assert [layer for layer in layers if not (src / layer).is_dir()] == []
    sources = {str(path.relative_to(src)): path.read_text() for path in src.rglob("*.[ch]")}
    assert forbidden_includes(sources, layers) == []


def test_nested_folders_may_include_their_parent_but_not_each_other():
    layers = ["cli", "api/one", "api/two", "api", "base"]

    def allowed(path, header):
        return not forbidden_includes({path: f'#include "{header}"'}, layers)

    assert allowed("cli/a.c", "api/two/b.h") and allowed("api/one/a.c", "api/one/b.h")
    assert allowed("api/one/a.c", "api/b.h") and allowed("api/two/deep/a.c", "base/b.h")
    assert not allowed("api/one/a.c", "api/two/b.h") and not allowed("api/two/a.c", "api/one/b.h")
    assert not allowed("api/a.c", "api/one/b.h") and not allowed("base/a.c", "api/b.h")


def read_symbols(objects):
    """Maps each source to the global symbols that its object defines, and those that it uses."""
    sources = {str(path): source for source, path in objects.items()}
    symbols = {source: (set(), set()) for source in objects}
    listing = subprocess.check_output(["nm", "-gAP", *sources], text=True)
    for path, name, kind in re.findall(r"(?m)^(.*): (\S+) (\w)", listing):
        symbols[sources[path]][kind in "Uwv"].add(name)
    return symbols


def cycles_among(symbols):
    """Describes each cycle, with a symbol for each step. No two of them share their first step."""
    definers = {name: source for source, (defined, _) in symbols.items() for name in defined}
    uses = {source: {definers[name]: name for name in sorted(used) if name in definers}
            for source, (_, used) in sorted(symbols.items())}
    cycles = []
    while True:
        try:
            graphlib.TopologicalSorter(uses).prepare()
            return cycles
        except graphlib.CycleError as error:
            files = error.args[1][::-1]
            cycles.append(files[0] + "".join(f" -> {callee} ({uses[caller][callee]})"
                                             for caller, callee in zip(files, files[1:])))
            del uses[files[0]][files[1]]


def objects_by_target():
    """Maps the name of each target that `make` builds to its objects from src/ and agent/."""
    described = json.loads((BUILD / "meson-info/intro-targets.json").read_text())
    targets = {os.path.relpath(target["filename"][0], BUILD): {}
               for target in described if target["build_by_default"]}
    for step in json.loads((BUILD / "compile_commands.json").read_text()):
        source = os.path.relpath(BUILD / step["file"], ROOT)
        target = step["output"].partition(".p/")[0]
        if target in targets and source.startswith(("src/", "agent/")):
            targets[target][source] = BUILD / step["output"]
    return targets


def test_no_program_has_a_cycle_of_calls_between_files():
    targets = objects_by_target()
    libraries = {source: path for name, objects in targets.items() if name.endswith(".a")
                 for source, path in objects.items()}
    installed = json.loads((BUILD / "meson-info/intro-installed.json").read_text())
    programs = [name for name in targets if targets[name] and str(BUILD / name) in installed]
    assert {"firsthand", "firsthand-agent", "firsthand-launcher"} <= set(programs)

    shared = read_symbols(libraries)
    cycles = {cycle for program in programs
              for cycle in cycles_among({**shared, **read_symbols(targets[program])})}
    assert not cycles, "\n".join(["These files call each other:", *sorted(cycles)])


def test_a_cycle_of_calls_is_found_and_named(tmp_path):
    def cycles_of(**callees):
        for name, callee in callees.items():
            subprocess.run(["cc", "-c", "-xc", "-", "-o", tmp_path / name], text=True, check=True,
                           input=f"void {callee}(void); void {name}(void) {{ {callee}(); }}")
        return cycles_among(read_symbols({f"{name}.c": tmp_path / name for name in callees}))

    assert cycles_of(a="b", b="c", c="abort", d="a") == []
    assert cycles_of(a="b", b="c", c="a", d="a") == ["a.c -> b.c (b) -> c.c (c) -> a.c (a)"]


def check_routes(program, tmp_path, **variables):
    """The daemon looks at every route before it does anything else, and so does `--check`."""
    (tmp_path / "empty.conf").touch()
    return subprocess.run([program, "serve", "--check", "--config", tmp_path / "empty.conf"],
                          env={**os.environ, **variables}, capture_output=True, text=True)


def test_every_route_says_on_which_host_it_runs(tmp_path):
    done = check_routes(BUILD / "firsthand", tmp_path)
    assert done.returncode == 0, done.stderr


def test_a_route_with_no_placement_is_found_and_named(tmp_path):
    done = check_routes(BUILD / "tests/agents/leaky-firsthand", tmp_path, PLANTED_ROUTE="/lost")
    assert done.returncode != 0 and "GET /lost does not say on which host it runs" in done.stderr


def test_a_route_that_its_api_cannot_authenticate_is_found_and_named(tmp_path):
    done = check_routes(BUILD / "tests/agents/leaky-firsthand", tmp_path, PLANTED_ROUTE="/placed")
    assert done.returncode != 0 and "GET /placed has an access that its API" in done.stderr
