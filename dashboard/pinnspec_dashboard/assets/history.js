// Streamlit adds a history entry whenever the server changes the query, and it switches pages by first writing the new
// page's query onto the old page's path. Back would then return to the old page without its query, such as a filter.
// Here only a change of path adds an entry.

if (!history.pushState.isPatched) {
  const pushState = history.pushState.bind(history)
  let lastReplacement = null
  history.pushState = (state, title, url) => {
    const target = new URL(url, location.href)
    if (target.pathname === location.pathname) {
      lastReplacement = { oldUrl: location.href, newUrl: target.href }
      history.replaceState(state, title, url)
      return
    }
    if (lastReplacement?.newUrl === location.href && target.search === location.search) {
      history.replaceState(state, title, lastReplacement.oldUrl)
    }
    lastReplacement = null
    pushState(state, title, url)
  }
  history.pushState.isPatched = true
}

// Vega refers to a colour bar's gradient by the page's URL, inside a CSS url(), which a typed parenthesis would end.
history.replaceState(history.state, "", location.href.replaceAll("(", "%28").replaceAll(")", "%29"))
