# Builds module.wasm. It needs Node.js 20 or later, and installs the compiler into node_modules/.
# The same sources and compiler give the same file in any folder, so the admins can compare digests.

module.wasm: $(shell find assembly -name '*.ts') asconfig.json node_modules/.installed
	node_modules/.bin/asc

node_modules/.installed: package.json
	npm install --include=dev --ignore-scripts --no-audit --no-fund
	touch $@
