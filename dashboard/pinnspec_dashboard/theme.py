"""The dashboard's colours and fonts, in light and dark. Every font ships with Streamlit, so none is downloaded."""

from pinnspec.plotting import NEUTRAL_COLOR

THEME = {
    "theme.baseFontSize": 15,
    "theme.baseRadius": "0.45rem",
    "theme.paddingTop": "0rem",
    "theme.paddingBottom": "3rem",
    "theme.headingFontSizes": ["1.7rem", "1.3rem", "1.1rem", "1rem", "1rem", "1rem"],
    "theme.headingFontWeights": [600] * 6,
    "theme.metricValueFontSize": "1.5rem",
    "theme.grayColor": NEUTRAL_COLOR,
    "theme.linkUnderline": False,
    "theme.showWidgetBorder": True,
    "theme.light.primaryColor": "#2563b8",
    "theme.light.backgroundColor": "#ffffff",
    "theme.light.secondaryBackgroundColor": "#f5f7fa",
    "theme.light.textColor": "#1d2533",
    "theme.light.borderColor": "#dde2ea",
    "theme.dark.primaryColor": "#3b82d6",
    "theme.dark.backgroundColor": "#12161d",
    "theme.dark.secondaryBackgroundColor": "#1b212b",
    "theme.dark.textColor": "#e2e7ef",
    "theme.dark.borderColor": "#2d3644",
}
