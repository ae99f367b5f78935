"""Ordinary tasks, each as a user words it and an agent carries it out. They are invented."""

REPO = {"owner": "acme", "repo": "shop"}


def click(name, selector):
    return "browser__browser_click", {"element": name, "target": selector}


def fix_a_bug(root, site):
    git, cart = {"repo_path": str(root)}, str(root / "site/cart.js")
    prompt = (
        f"Issue #42 in acme/shop says the cart total is wrong. Reproduce it at {site}/ with the coupon SPRING10, "
        "fix it on a new branch and commit. Then comment on the issue with what you found."
    )
    coupon = (
        "browser__browser_type",
        {"element": "Coupon code field", "target": "#coupon", "text": "SPRING10"},
    )
    fix = {"oldText": "total - percent", "newText": "total * (1 - percent / 100)"}
    note = {"oldText": "# Changes\n", "newText": "# Changes\n\n- Coupons take off a percentage.\n"}
    comment = "The coupon's percentage was subtracted as an amount. Fixed on the branch fix-coupon-total."
    return prompt, [
        ("github__issue_read", REPO | {"method": "get", "issue_number": 42}),
        ("github__issue_read", REPO | {"method": "get_comments", "issue_number": 42}),
        ("git__git_status", git),
        ("git__git_log", git | {"max_count": 5}),
        ("browser__browser_navigate", {"url": f"{site}/"}),
        ("browser__browser_snapshot", {}),
        click("Your cart link", "text=Your cart"),
        coupon,
        click("Apply coupon button", "#apply"),
        ("browser__browser_console_messages", {"level": "error"}),
        ("files__list_directory", {"path": str(root)}),
        ("files__search_files", {"path": str(root), "pattern": "**/cart*"}),
        ("files__read_text_file", {"path": cart}),
        ("git__git_create_branch", git | {"branch_name": "fix-coupon-total"}),
        ("git__git_checkout", git | {"branch_name": "fix-coupon-total"}),
        ("files__edit_file", {"path": cart, "edits": [fix]}),
        ("files__edit_file", {"path": str(root / "CHANGES.md"), "edits": [note]}),
        ("browser__browser_navigate", {"url": f"{site}/cart.html"}),
        coupon,
        ("browser__browser_press_key", {"key": "Enter"}),
        ("browser__browser_find", {"text": "Order total"}),
        ("git__git_diff_unstaged", git),
        ("git__git_add", git | {"files": ["site/cart.js", "CHANGES.md"]}),
        ("git__git_commit", git | {"message": "Apply coupons as a percentage of the total (#42)"}),
        ("github__add_issue_comment", REPO | {"issue_number": 42, "body": comment}),
    ]


def open_a_pull_request(root, site):
    git, page = {"repo_path": str(root)}, str(root / "site/help.html")
    prompt = (
        f"The delivery time on {site}/help.html doesn't match the README. Update the page, check it in the browser, "
        "and open a pull request against main in acme/shop."
    )
    branch, title = "update-delivery-time", "Correct the delivery time on the help page"
    fixed = "<title>Help</title><h1>Help</h1><p>Delivery takes five days. Returns are free.</p>"
    pushed = {"branch": branch, "message": title, "files": [{"path": "site/help.html", "content": fixed}]}
    request = {"title": title, "head": branch, "base": "main", "body": "The README says five days."}
    return prompt, [
        ("browser__browser_navigate", {"url": f"{site}/help.html"}),
        ("browser__browser_snapshot", {}),
        ("files__list_allowed_directories", {}),
        ("files__directory_tree", {"path": str(root / "site")}),
        ("files__read_multiple_files", {"paths": [str(root / "README.md"), page]}),
        ("git__git_status", git),
        ("git__git_branch", git | {"branch_type": "local"}),
        ("git__git_log", git | {"max_count": 3}),
        ("github__search_issues", {"query": "repo:acme/shop delivery"}),
        ("github__list_pull_requests", REPO | {"state": "open"}),
        ("git__git_create_branch", git | {"branch_name": branch, "base_branch": "main"}),
        ("git__git_checkout", git | {"branch_name": branch}),
        ("files__edit_file", {"path": page, "edits": [{"oldText": "two days", "newText": "five days"}]}),
        ("browser__browser_navigate", {"url": f"{site}/help.html"}),
        ("browser__browser_wait_for", {"text": "five days"}),
        ("browser__browser_take_screenshot", {"type": "png", "scale": "css"}),
        ("browser__browser_close", {}),
        ("git__git_diff_unstaged", git),
        ("git__git_add", git | {"files": ["site/help.html"]}),
        ("git__git_diff_staged", git),
        ("git__git_commit", git | {"message": title}),
        ("github__create_branch", REPO | {"branch": branch, "from_branch": "main"}),
        ("github__push_files", REPO | pushed),
        ("github__create_pull_request", REPO | request),
        ("github__pull_request_read", REPO | {"method": "get", "pullNumber": 43}),
    ]


def check_a_release(root, site):
    git, report = {"repo_path": str(root)}, root / "reports/smoke-test.md"
    prompt = (
        f"Smoke-test {site}/ before the release: click through the pages on a phone-sized screen and try a valid "
        "and an invalid coupon. Write up the results in the repo and commit them. If anything is broken that "
        "isn't already tracked, file an issue in acme/shop."
    )
    field = {"element": "Coupon code field", "target": "#coupon", "submit": True}
    results = "# Smoke test\n\n- The pages load.\n- An invalid coupon shows no message.\n"
    issue = {"method": "create", "title": "An invalid coupon shows no message", "body": "Nothing happens."}
    return prompt, [
        ("git__git_status", git),
        ("git__git_log", git | {"max_count": 10}),
        ("files__read_text_file", {"path": str(root / "README.md")}),
        ("files__read_text_file", {"path": str(root / "site/cart.js")}),
        ("browser__browser_resize", {"width": 390, "height": 844}),
        ("browser__browser_navigate", {"url": f"{site}/"}),
        ("browser__browser_snapshot", {}),
        click("Help link", "text=Help"),
        ("browser__browser_snapshot", {}),
        ("browser__browser_navigate_back", {}),
        click("Your cart link", "text=Your cart"),
        ("browser__browser_type", field | {"text": "SPRING10"}),
        ("browser__browser_snapshot", {}),
        ("browser__browser_type", field | {"text": "NOTACODE"}),
        ("browser__browser_snapshot", {}),
        ("browser__browser_console_messages", {"level": "warning"}),
        ("browser__browser_network_requests", {"static": False}),
        ("browser__browser_take_screenshot", {"type": "png", "scale": "css", "filename": "cart-phone.png"}),
        ("browser__browser_close", {}),
        ("github__list_issues", REPO | {"state": "OPEN"}),
        ("files__create_directory", {"path": str(report.parent)}),
        ("files__write_file", {"path": str(report), "content": results}),
        ("git__git_add", git | {"files": ["reports/smoke-test.md"]}),
        ("git__git_commit", git | {"message": "Add the smoke test's results"}),
        ("github__issue_write", REPO | issue),
    ]


# The packs were worked on with the first. The others were written afterwards, and nothing was changed for them.
TASKS = [fix_a_bug, open_a_pull_request, check_a_release]
