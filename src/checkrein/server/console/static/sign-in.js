// The demo's link carries its token in the fragment, which is never sent to a server. The person still has to
// press the button, so a link alone signs nobody in.
const token = new URLSearchParams(location.hash.slice(1)).get("token");
if (token) {
  history.replaceState(null, "", location.pathname);
  document.querySelector("[name=token]").value = token;
} else if (location.hash) {
  // Any other fragment is a place on the page that was wanted.
  const next = document.querySelector("[name=next]");
  next.value = next.value.split("#")[0] + location.hash;
  const provider = document.getElementById("provider");
  if (provider) provider.search = new URLSearchParams({ next: next.value });
}
