# @playwright/mcp, without its optional capabilities. A page's script can read all that is typed or dropped into it,
# so that is egress. The browser may be signed in, so pages count as private.

trusted:
  # Keys that write no text. Any other could spell a file out.
  key: [
    Enter, Tab, Shift+Tab, Escape, Backspace, Delete, Space, Home, End, PageUp, PageDown,
    ArrowUp, ArrowDown, ArrowLeft, ArrowRight, Control+A, Meta+A, ControlOrMeta+A,
  ]
  # What a checkbox is filled with.
  typed: ["true", "false"]

browser_navigate: {effect: read, egress: true, category: web, targets: {url: url}}
browser_tabs: {effect: read, egress: true, category: web, targets: {url: url}, unsent: [action, isolatedContext]}

browser_snapshot: &looks {effect: read, egress: false, category: web, targets: {filename: saved_path}}
browser_find: *looks
browser_take_screenshot: *looks
browser_console_messages: *looks
browser_network_requests: *looks
browser_network_request: *looks
browser_wait_for: {effect: read, egress: false, category: web}

# These choose among what the page offers, and give it no text.
browser_click: &chooses {effect: write, risk: low, egress: false, category: web, targets: {}}
browser_hover: *chooses
browser_drag: *chooses
browser_select_option: *chooses
browser_navigate_back: *chooses
browser_resize: *chooses
browser_emulate_media: *chooses
browser_close: *chooses

browser_type: {effect: write, category: web, targets: {text: typed}}
browser_fill_form: {effect: write, category: web, targets: {fields.value: typed}}
browser_handle_dialog: {effect: write, category: web, targets: {promptText: typed}}
browser_press_key: {effect: write, category: web, targets: {key: key}}

# Nothing says which site gets the file.
browser_file_upload: {effect: write, risk: high, approval: always, category: web, targets: {paths: path}}
browser_drop: {effect: write, risk: high, approval: always, category: web, targets: {paths: path}}

# Script can send anything anywhere. The second runs it in the server's own process.
browser_evaluate: {effect: write, risk: high, approval: always, category: web, targets: {filename: path}}
browser_run_code_unsafe: {effect: write, risk: critical, approval: always, category: web, targets: {filename: path}}
