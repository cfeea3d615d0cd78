// The table of runs. Rows, the selection and clicks are identified by run id, never by position, so they stay with
// their run when the table is sorted or refreshed. Each cell is [text, sort value]; the first is the id.

const PAGE_SIZE = 100
const SORT_KEY = "pinnspec-run-sort"

function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties)
  element.append(...children)
  return element
}

// Missing values go last in either direction. Ties keep the server's order.
function sortRows(rows, index, direction) {
  if (index < 0) return rows
  return rows.toSorted((first, second) => {
    const [a, b] = [first, second].map(row => (row[index].length > 1 ? row[index][1] : row[index][0] || null))
    if (a === null || b === null) return (a === null) - (b === null)
    return direction * (typeof a === "string" ? a.localeCompare(b, undefined, { numeric: true }) : a - b)
  })
}

function createCell([text, value], column, state) {
  if (column.kind === "link") {
    return createElement("td", {}, createElement("button", { onclick: () => state.openRun(text) }, text))
  }
  if (column.kind === "badge" && text) {
    const badge = createElement("span", { className: "badge" }, text)
    const color = state.data.colors[text]
    badge.style.cssText = `color: var(--st-${color}-text-color); background: var(--st-${color}-background-color)`
    return createElement("td", {}, badge)
  }
  if (column.kind === "time") {
    const format = { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" }
    text = new Date(value * 1000).toLocaleString("en-GB", format)
  }
  return createElement("td", { className: column.kind, title: text }, text)
}

function renderHeader(root, state) {
  const selectAll = createElement("input", { type: "checkbox", ariaLabel: "Select all" })
  selectAll.onchange = () => state.selectRuns(state.data.rows.map(row => row[0][0]), selectAll.checked)
  const cells = state.data.columns.map(column => {
    const direction = state.sort.column === column.title ? state.sort.direction : 0
    const button = createElement("button", { title: column.help }, column.title)
    button.onclick = () => {
      state.sort = direction < 0 ? {} : { column: column.title, direction: direction ? -1 : 1 }
      sessionStorage.setItem(SORT_KEY, JSON.stringify(state.sort))
      renderHeader(root, state)
      renderBody(root, state)
    }
    const ariaSort = ["descending", "none", "ascending"][direction + 1]
    return createElement("th", { className: column.kind, ariaSort }, button)
  })
  root.querySelector("thead").replaceChildren(createElement("tr", {}, createElement("th", {}, selectAll), ...cells))
}

// Updates rows in place, since replacing an element between mouse-down and mouse-up would lose the click.
function renderBody(root, state) {
  const { columns, rows } = state.data
  const sortIndex = columns.findIndex(column => column.title === state.sort.column)
  const visibleRows = sortRows(rows, sortIndex, state.sort.direction).slice(0, state.rowLimit)
  const body = root.querySelector("tbody")
  const elements = new Map([...body.children].map(element => [element.dataset.id, element]))
  const visibleIds = new Set(visibleRows.map(row => row[0][0]))
  for (const [id, element] of elements) if (!visibleIds.has(id)) element.remove()
  visibleRows.forEach((row, rowIndex) => {
    const id = row[0][0]
    let element = elements.get(id)
    if (!element) {
      const checkbox = createElement("input", { type: "checkbox", ariaLabel: `Select ${id}` })
      checkbox.onchange = () => state.selectRuns([id], checkbox.checked)
      element = createElement("tr", {}, createElement("td", {}, checkbox), ...row.map(() => createElement("td")))
      element.dataset.id = id
    }
    row.forEach((cell, index) => {
      const current = element.children[index + 1]
      const signature = String(cell)
      if (current.signature === signature) return
      current.replaceWith(Object.assign(createCell(cell, columns[index], state), { signature }))
    })
    element.querySelector("input").checked = state.selected.has(id)
    if (body.children[rowIndex] !== element) body.insertBefore(element, body.children[rowIndex] ?? null)
  })
  root.querySelector("thead input").checked = rows.length > 0 && rows.every(row => state.selected.has(row[0][0]))
  const more = root.querySelector(".more")
  more.hidden = rows.length <= state.rowLimit
  more.textContent = `Show more (${visibleRows.length} of ${rows.length})`
  more.onclick = () => {
    state.rowLimit += 5 * PAGE_SIZE
    renderBody(root, state)
  }
}

export default function ({ data, parentElement, setStateValue, setTriggerValue }) {
  const root = parentElement.querySelector(".scroller")
  const isNew = !root.state
  root.state ??= {
    selected: new Set(data.selected),
    sort: JSON.parse(sessionStorage.getItem(SORT_KEY)) ?? {},
    rowLimit: PAGE_SIZE,
  }
  const state = root.state
  state.data = data
  state.openRun = id => setTriggerValue("opened", id)
  state.selectRuns = (ids, isSelected) => {
    for (const id of ids) state.selected[isSelected ? "add" : "delete"](id)
    setStateValue("selected", [...state.selected])
    renderBody(root, state)
  }
  if (isNew) renderHeader(root, state)
  renderBody(root, state)
}
