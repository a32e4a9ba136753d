# shellcheck shell=bash
# Sourced by the recipes that install Debian's packages.

fail() {
    echo "$0: $1" >&2
    exit "${2:-1}"
}

# Prints the mirror from which this machine gets Debian's packages, or its security updates.
own_mirror() {
    # shellcheck disable=SC2016
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Label: $1" 'Component: main' |
        sed -n 1p
}

# Usage: run_mmdebstrap FILE.tar OPTION...
run_mmdebstrap() {
    local suite=trixie keyring=/usr/share/keyrings/debian-archive-keyring.gpg
    local main security mirrors=()
    command -v mmdebstrap >/dev/null || fail 'needs the package mmdebstrap'
    [[ -e $keyring ]] || fail 'needs the package debian-archive-keyring'

    # With no mirror at all, mmdebstrap takes Debian's own.
    main=${DEBIAN_MIRROR:-$(own_mirror Debian)}
    security=${DEBIAN_SECURITY_MIRROR:-$(own_mirror Debian-Security)}
    [[ -z $main ]] || mirrors=("deb $main $suite main" "deb $main $suite-updates main")
    [[ -z $main || -z $security ]] || mirrors+=("deb $security $suite-security main")

    # A file appears under its name only once it is whole.
    target=$1
    if [[ $target != - ]]; then
        target=$(mktemp "$1.XXXXXX")
        trap 'rm -f "$target"' EXIT
    fi
    mmdebstrap --format=tar --keyring="$keyring" "${@:2}" "$suite" "$target" "${mirrors[@]}" \
        </dev/null
    if [[ $target != - ]]; then
        chmod 644 "$target"
        mv "$target" "$1"
    fi
}
