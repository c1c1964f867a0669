// Follows korg-verify.mjs in a worker, so that a long file does not freeze the page.

onmessage = ({ data: { bytes, options } }) =>
  verify(new Uint8Array(bytes), options).then(postMessage).catch(reportError);
