"""The ratios as a bar chart, in SVG."""

import math
from html import escape

ROW, LABELS, OCTAVE = 20, 170, 110  # pixels
TICKS = (0.5, 1, 2, 4, 8)


def bars(ratios):
    """On a log scale from 1, so that half as fast is as long as twice as fast."""

    def x(ratio):
        return round(LABELS + OCTAVE * (1.2 + math.log2(min(max(ratio, 0.45), 9))))

    bottom = ROW * (len(ratios) + 1)
    parts = [f'<text x="{x(1)}" y="13" text-anchor="middle">The fastest peer\'s time over polyjit\'s</text>']
    for tick in TICKS:
        parts.append(f'<path d="M{x(tick)} {ROW}V{bottom}" stroke="#888" opacity="{1 if tick == 1 else 0.3}"/>')
        parts.append(f'<text x="{x(tick)}" y="{bottom + 15}" text-anchor="middle">{tick}</text>')
    for row, (name, ratio) in enumerate(sorted(ratios.items(), key=lambda item: -item[1]), 1):
        left, right = sorted((x(1), x(ratio)))
        colour = "#3b82c4" if ratio >= 1 else "#d9822b"
        parts.append(f'<text x="{LABELS}" y="{row * ROW + 14}" text-anchor="end">{escape(name)}</text>')
        parts.append(f'<rect x="{left}" y="{row * ROW + 3}" width="{right - left}" height="14" fill="{colour}"/>')
        parts.append(f'<text x="{right + 5}" y="{row * ROW + 14}">{ratio:.2f}</text>')
    size = f'width="{x(9) + 45}" height="{bottom + 22}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#777">'
    return "\n".join([head, *parts, "</svg>\n"])
