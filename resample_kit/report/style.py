"""The colors of every figure: Okabe and Ito's palette, which is safe for color-blind readers."""

BLUE, VERMILION, GREEN = "#0072b2", "#d55e00", "#009e73"
ORANGE, PURPLE, SKY_BLUE = "#e69f00", "#cc79a7", "#56b4e9"
TEXT_COLOR, GRAY = "#1c2430", "#a3abb5"

PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY_BLUE)
SEQUENTIAL_PALETTE = ("#b5d4ea", "#6baed6", "#2878b8", "#08306b")  # ordered by lightness alone
