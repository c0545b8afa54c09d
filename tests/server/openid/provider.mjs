// A real OpenID provider on loopback. Its own test pages load fonts from outside, so it has plain ones here.
import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import { createRequire } from "node:module";

const [folder, port, callback] = process.argv.slice(2);
const { default: Provider } = await import(createRequire(`${folder}/`).resolve("oidc-provider"));

const GROUPS = { "id-1": ["shop-team", "staff"], "id-2": ["support-team"], "id-3": ["staff"], "id-4": ["support-team", "graders"] };
const APIS = {
  "urn:gate": { audience: "urn:gate", accessTokenTTL: 3600 },
  "urn:gate:brief": { audience: "urn:gate", accessTokenTTL: 1 },
  "urn:other": { audience: "urn:other", accessTokenTTL: 3600 },
};

const provider = new Provider(`http://localhost:${port}`, {
  clients: [{ client_id: "console", client_secret: "a dummy+secret", redirect_uris: [callback] }],
  jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
  cookies: { keys: ["dummy"] },
  pkce: { required: () => true },
  claims: { openid: ["sub"], groups: ["groups"] },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, groups: GROUPS[sub] }) }),
  extraTokenClaims: (_, token) => ({ groups: GROUPS[token.accountId] }),
  renderError: (context, error) => (context.body = error),
  features: {
    devInteractions: { enabled: false },
    resourceIndicators: { getResourceServerInfo: (_, name) => ({ scope: "api", accessTokenFormat: "jwt", ...APIS[name] }) },
  },
});

async function interact(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const accountId = new URL(request.url, provider.issuer).searchParams.get("account");
  if (!accountId) {
    response.setHeader("Content-Type", "text/html");
    return response.end('<form>Which account? <input name="account"><button>Go</button></form>');
  }
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  if (params.resource) grant.addResourceScope(params.resource, "api");
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

const answer = provider.callback();
createServer((...exchange) => (exchange[0].url.startsWith("/interaction/") ? interact : answer)(...exchange))
  .listen(port, "127.0.0.1", () => console.log("listening"));
