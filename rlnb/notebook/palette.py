"""The colours and the width that widgets and pictures share."""

# The Okabe-Ito palette: readers with colour blindness can tell these apart, on light and dark backgrounds.
BLUE, ORANGE, GREEN, PINK, SKY, RED = PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
# A saved picture is transparent and may be opened in either theme. This grey has a contrast of over 4 in both.
TEXT_COLOR, GRID_COLOR = "#787878", "#80808038"
WIDTH_PIXELS = 700
