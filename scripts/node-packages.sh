# shellcheck shell=bash
# Sourced from the repository's root. Puts Node 22 on PATH, which version 5 of the Vercel SDK needs,
# installs the locked packages of console/, sdk/, the tests and the examples, and builds sdk/.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/firsthand-tests

has_node_22() {
    hash -r
    node -e 'const [a, b] = process.versions.node.split(".").map(Number);
             process.exit(a > 22 || (a === 22 && b >= 19) ? 0 : 1)' 2>/dev/null
}

has_node_22 || PATH=$cache/node/bin:$PATH
if ! has_node_22 && command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$cache/node" -c conda-forge 'nodejs>=22.19,<23'
fi
if ! has_node_22; then
    echo "$0: needs Node 22.19 or later on PATH, or micromamba to install it" >&2
    exit 1
fi

for directory in console sdk tests/sdk tests/sdk/mcp tests/e2b examples/frameworks/{e2b,vercel}; do
    installed=$directory/node_modules/.installed-lock.json
    cmp -s "$directory/package-lock.json" "$installed" && continue
    npm ci --prefix "$directory" --ignore-scripts --no-audit --no-fund --prefer-offline
    cp "$directory/package-lock.json" "$installed"
done
npm run --silent --prefix sdk build
