// Lints static/script.js, with the ESLint that the TypeScript example installs.
import { createRequire } from "node:module";

const require = createRequire(new URL("../../docs/examples/typescript/", import.meta.url));

export default [require("@eslint/js").configs.recommended, { languageOptions: { globals: require("globals").browser } }];
