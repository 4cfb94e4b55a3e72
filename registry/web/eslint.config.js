import js from "@eslint/js";

export default [
  js.configs.recommended,
  {
    rules: {
      // tsc checks for undefined names, and has the browser's globals.
      "no-undef": "off",
      // Text from hosts must never be parsed as HTML.
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property })),
      ],
    },
  },
];
