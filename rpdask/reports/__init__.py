"""What the HTML reports share: the page, its style, SVG figures and sortable tables."""
