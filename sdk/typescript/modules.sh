# shellcheck shell=bash
# Sourced from this folder. Puts the pinned npm packages on the path, installing them if need be.

root=$(cd ../.. && pwd)
"$root/deploy/need" npm=npm
export npm_config_cache=$root/target/cache/npm PATH=$PWD/node_modules/.bin:$PATH
# The copy is made last, so an install that was cut short is done again.
if ! cmp -s package-lock.json node_modules/.installed; then
    npm ci --include=dev --prefer-offline >&2
    cp package-lock.json node_modules/.installed
fi
