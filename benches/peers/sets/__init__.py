"""The sets that have peers. The others are in benches/sql."""

from . import analytics, files, headline, large, skewed, untuned

SETS = {
    each.name: each
    for each in (headline.SET, analytics.SET, skewed.SET, files.SET, untuned.SET, large.SET)
}
