"""The detection module's logic (no Qt) and its panel (`panel`, `controls`, `*_section`)."""
