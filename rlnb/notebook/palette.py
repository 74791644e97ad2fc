"""The colours and the width that widgets and pictures share."""

# The Okabe-Ito palette: readers with colour blindness can tell these apart, on light and dark backgrounds.
BLUE, ORANGE, GREEN, PINK, SKY, RED = PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
TEXT_COLOR, GRID_COLOR = "#333333", "#e4e4e4"
WIDTH_PIXELS = 700
