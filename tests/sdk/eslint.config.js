// For sdk/ and for these tests. scripts/lint runs it from the repository's root.
import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

const awaitedByTheRunner = { from: "package", package: "node:test", name: ["describe", "test"] };

export default defineConfig(js.configs.recommended, typescript.configs.recommendedTypeChecked, {
  languageOptions: { parserOptions: { projectService: true } },
  rules: {
    eqeqeq: "error",
    "@typescript-eslint/no-floating-promises": [
      "error",
      { allowForKnownSafeCalls: [awaitedByTheRunner] },
    ],
    // The SDK's hooks and fetch must be async, whether or not they wait for anything.
    "@typescript-eslint/require-await": "off",
  },
});
