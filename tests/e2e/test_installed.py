"""What is installed beside the programs agrees with them: the manual, completion and the unit."""

import re
import shutil
import subprocess

import pytest

from harness import BUILD, ROOT, Cli

PACKAGING = BUILD / "packaging"
EXAMPLE = (ROOT / "packaging/firsthand.conf").read_text()


def output_of(*words, **options):
    return subprocess.check_output(words, text=True, **options)


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][\w-]*", text))


@pytest.fixture(scope="module")
def helps():
    """Each command that --help lists, with its own help."""
    names = re.findall(r"^  (\w+(?: \w+)?)  ", Cli()("--help").stdout, re.M)
    assert names[0] == "create" and "snapshot export" in names
    assert Cli()("help", "snapshot", "ls").stdout == Cli()("snapshot", "ls", "--help").stdout
    return {name: Cli()(*name.split(), "--help").stdout for name in names}


def declared_flags(help_text):
    return set(re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", help_text, re.M))


def test_each_command_has_its_place_in_the_help():
    unplaced = [each["name"] for each in Cli().json("commands") if each["section"] == "Other"]
    assert unplaced == ["commands"], "add the others to a section in src/command/registry.c"


def test_each_command_has_a_sound_manual_page_that_says_what_its_help_says(helps):
    pages = {name: PACKAGING / f"man1/firsthand-{name.replace(' ', '-')}.1" for name in helps}
    assert {*pages.values(), PACKAGING / "man1/firsthand.1"} == set(PACKAGING.glob("man1/*"))
    subprocess.run(["mandoc", "-Tlint", "-Wwarning", *PACKAGING.glob("man?/*")], check=True)
    for name, page in pages.items():
        shown = re.sub(".\b", "", output_of("mandoc", "-Tascii", "-Owidth=500", page))
        assert flags_in(shown) == flags_in(helps[name])
        assert set(re.findall(r"\w+", helps[name])) - set(re.findall(r"\w+", shown)) <= {
            "Usage", "Flags",
        }


def test_the_command_line_page_has_every_command_and_only_real_flags(helps):
    page = (ROOT / "docs/command-line.md").read_text()
    rows = re.findall(r"^\| (`[a-z].*?) \|(.*)", page, re.M)
    listed = set()
    for first_cell, rest in rows:
        names = re.findall(r"`([a-z]+(?: [a-z]+)?)\b", first_cell)
        listed.update(names)
        assert flags_in(first_cell + rest) <= flags_in("".join(helps[name] for name in names))
    assert listed == helps.keys()
    assert flags_in(page) - {"--version"} <= flags_in("".join(helps.values()))


def test_the_example_configuration_shows_every_setting_and_changes_none(helps, tmp_path):
    settings = {f"--{name}" for name in re.findall(r"^#([\w-]+) = ", EXAMPLE, re.M)}
    only_flags = {"--config", "--check", "--respawn", "--help"}
    assert settings == declared_flags(helps["serve"]) - only_flags
    assert Cli()("serve", "--check", "--config", ROOT / "packaging/firsthand.conf").stdout == ""

    needing_set_up = ("tls-", "admin-", "runtime", "user")
    lines = [line for line in re.findall(r"^#(\w.*)", EXAMPLE, re.M)
             if not line.startswith(needing_set_up)]
    (tmp_path / "conf").write_text("\n".join(lines))
    Cli()("serve", "--check", "--config", tmp_path / "conf")


def complete_in_bash(line):
    script = ('. "$0"; COMP_WORDS=(firsthand "$@"); COMP_CWORD=$#; _firsthand;'
              'echo "${COMPREPLY[@]}"')
    return set(output_of("bash", "-c", script, PACKAGING / "firsthand", *line.split(" ")).split())


def test_bash_completes_commands_flags_and_choices(helps):
    assert complete_in_bash("") == {name.split()[0] for name in helps}
    assert complete_in_bash("snapshot e") == {"export"}
    assert complete_in_bash("serve --runtime ") == {"vm", "container"}
    assert complete_in_bash("exec box -- ls --") == set()
    for name, text in helps.items():
        assert complete_in_bash(f"{name} --") == declared_flags(text)


ZSH_SESSION = r"""
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell "fpath=($1 \$fpath); autoload compinit; compinit -u -D"
zpty -w shell 'firsthand() { echo "<$*> $((6 * 7)) done" }'
zpty -w shell "firsthand $2"
zpty -r shell seen '*> 42 done*'  # which the echo of a typed line cannot hold
print -r -- $seen
"""


@pytest.mark.parametrize("typed, completed", [
    ("snap\tcr\tbox --st\t", "snapshot create box --stop"),
    ("serve --runt\tc\t", "serve --runtime container"),
])
def test_zsh_completes_at_a_real_prompt(typed, completed):
    seen = output_of("zsh", "-fc", ZSH_SESSION, "zsh", PACKAGING, typed, timeout=120)
    assert f"<{completed}>" in seen


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    """The one directory that holds bin/, after an installation into a scratch root."""
    root = tmp_path_factory.mktemp("installed")
    output_of("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", root)
    return next(root.glob("**/bin"))


@pytest.mark.one_runtime
def test_the_installed_programs_find_their_helpers_and_recipes(staged, new_daemon):
    daemon = new_daemon(build=staged, busybox=False)
    assert "firsthand image bootstrap" in daemon.cli("create", status=1).stderr
    daemon.cli("image", "bootstrap", "--busybox", "--disk-size", "1G")
    assert daemon.api.create().sh("whoami; pwd") == "sandbox\n/home/sandbox\n"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_finds_no_fault_in_the_unit(staged, tmp_path):
    unit = (staged / "../lib/systemd/system/firsthand.service").read_text()
    unit = re.sub(r"(?<=ExecStart=)\S+/bin", str(staged), unit)
    (tmp_path / "firsthand.service").write_text(unit)
    done = subprocess.run(["systemd-analyze", "verify", "--man=no", tmp_path / "firsthand.service"],
                          capture_output=True, text=True)
    assert done.returncode == 0 and "firsthand.service" not in done.stderr, done.stderr


def test_needrestart_is_told_to_leave_only_this_service_alone(staged):
    # needrestart runs the file as Perl, and restarts no unit that matches a rule whose value is 0.
    script = """
        do $ARGV[0]; shift; die $@ if $@;
        my $rules = $nrconf{override_rc};
        for my $unit (@ARGV) { print $unit if grep { $unit =~ $_ && !$rules->{$_} } keys %$rules }
    """
    (override,) = staged.parents[2].glob("**/etc/needrestart/conf.d/firsthand.conf")
    (unit,) = staged.parent.glob("lib/systemd/system/*")
    assert output_of("perl", "-e", script, override, unit.name, "ssh.service") == unit.name
