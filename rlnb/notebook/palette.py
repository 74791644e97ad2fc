"""The colours and the width that widgets and pictures share."""

# Okabe and Ito's colours, which readers with colour blindness can tell apart, on light and dark grounds.
BLUE, ORANGE, GREEN, PINK, SKY, RED = PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
INK, FAINT = "#333333", "#e4e4e4"
WIDTH_PIXELS = 700
