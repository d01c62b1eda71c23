// Compares eksfix's IAM evaluator with @cloud-copilot/iam-simulate on generated policies. Exits 1 if they disagree.
// Usage: node compare.mjs [CASES] [SEED]

import { execFileSync } from "node:child_process";
import { runSimulation } from "@cloud-copilot/iam-simulate";
import seedrandom from "seedrandom";

/** @typedef {{Version: string, Statement: object[] | object}} Policy */
/** @typedef {{role: string, region: string, tags: Record<string, string>, policies: Policy[], boundary: Policy | null, action: string, resource: string}} Case */

const [count = "5000", seed = "eksfix"] = process.argv.slice(2);
const random = seedrandom(seed);
const [ACCOUNT, REGION] = ["111122223333", "eu-west-1"];
const ROLE = `arn:aws:iam::${ACCOUNT}:role/nodes`;
const REQUESTS = [
  ["ec2:DescribeInstances", "*"],
  ["ec2:AssignPrivateIpAddresses", `arn:aws:ec2:${REGION}:${ACCOUNT}:network-interface/eni-1`],
  ["ec2:CreateTags", `arn:aws:ec2:${REGION}:${ACCOUNT}:network-interface/eni-1`],
  ["ecr:GetAuthorizationToken", "*"],
  ["ecr:BatchGetImage", `arn:aws:ecr:${REGION}:${ACCOUNT}:repository/shop/api`],
  ["eks:DescribeCluster", `arn:aws:eks:${REGION}:${ACCOUNT}:cluster/shop`],
];
const ACTIONS = ["*", "ec2:*", "EC2:describe*", "ec2:*IpAddresses", "ec2:Create?ags", "ecr:*", "ECR:BATCHGETIMAGE", "ecr:Get*", "eks:Describe*", "s3:*"];
const RESOURCES = [
  ...["*", "*", "*", "arn:aws:ec2:*:*:network-interface/*", "arn:aws:ec2:*:*:instance/*", `arn:aws:ec2:us-east-1:${ACCOUNT}:*`],
  ...["arn:aws:ecr:*:*:repository/${aws:PrincipalTag/team}/*", "arn:aws:eks:*:*:cluster/sh?p", "arn:aws:eks:*:*:cluster/SHOP"],
];
const STRING_TESTS = ["StringEquals", "StringNotEquals", "StringLike", "StringNotLike", "StringEqualsIgnoreCase", "StringEqualsIfExists"];
/** @type {[string[], string, string[]][]} */
const CONDITIONS = [
  [STRING_TESTS, "aws:RequestedRegion", [REGION, "us-east-1", "eu-*", "EU-WEST-1"]],
  [STRING_TESTS, "aws:PrincipalTag/team", ["shop", "Shop", "s*", "bank"]],
  [STRING_TESTS, "AWS:principalaccount", [ACCOUNT, "999999999999"]],
  [["ArnLike", "ArnNotLike", "ArnEquals"], "aws:PrincipalArn", [ROLE, "arn:aws:iam::*:role/node*", "arn:aws:iam::*:role/admin"]],
  [["Bool", "BoolIfExists"], "aws:SecureTransport", ["true", "false"]],
  [["Null"], "aws:RequestedRegion", ["true", "false"]],
  // eksfix cannot know this key. The other evaluator is given a value, which every definite verdict must fit.
  [STRING_TESTS, "aws:SourceVpc", ["vpc-1", "vpc-2"]],
];

/** @type {<T>(items: T[]) => T} */
const pick = (items) => items[Math.floor(random() * items.length)];
/** @type {<T>(make: () => T) => T[]} */
const some = (make) => Array.from({ length: pick([1, 2, 3]) }, make);
/** @type {<T>(make: () => T) => T | T[]} */
const oneOrSome = (make) => (random() < 0.4 ? make() : some(make));

/** @returns {object} */
function statement() {
  const [tests, key, values] = pick(CONDITIONS);
  const [test, isFlag] = [pick(tests), values[0] === "true"];
  return {
    Effect: random() < 0.8 ? "Allow" : "Deny",
    [random() < 0.85 ? "Action" : "NotAction"]: oneOrSome(() => pick(ACTIONS)),
    [random() < 0.85 ? "Resource" : "NotResource"]: oneOrSome(() => pick(RESOURCES)),
    ...(random() < 0.5 && { Condition: { [test]: { [key]: isFlag ? pick(values) : oneOrSome(() => pick(values)) } } }),
  };
}

/** @returns {Policy} */
const policy = () => ({ Version: "2012-10-17", Statement: oneOrSome(statement) });

/** @returns {Case} */
function generate() {
  const [action, resource] = pick(REQUESTS);
  return { role: ROLE, region: REGION, tags: { team: "shop" }, policies: some(policy), boundary: random() < 0.3 ? policy() : null, action, resource };
}

/** @type {(given: Case) => Promise<string>} */
async function theirs({ role, region, tags, policies, boundary, action, resource }) {
  const contextVariables = {
    "aws:RequestedRegion": region,
    "aws:PrincipalTag/team": tags.team,
    "aws:PrincipalAccount": ACCOUNT,
    "aws:PrincipalArn": role,
    "aws:SecureTransport": "true",
    "aws:SourceVpc": pick(["vpc-1", "vpc-2"]),
  };
  const simulation = {
    request: { principal: role, action, resource: { resource, accountId: ACCOUNT }, contextVariables },
    identityPolicies: policies.map((policy, index) => ({ name: String(index), policy })),
    permissionBoundaryPolicies: boundary ? [{ name: "boundary", policy: boundary }] : undefined,
    serviceControlPolicies: [],
    resourceControlPolicies: [],
  };
  const result = await runSimulation(simulation, {});
  return result.overallResult ?? JSON.stringify(result.errors);
}

const cases = Array.from({ length: Number(count) }, generate);
const options = { input: JSON.stringify(cases), cwd: new URL("../..", import.meta.url), maxBuffer: 1 << 28 };
/** @type {string[]} */
const ours = JSON.parse(execFileSync("cargo", ["run", "--quiet", "--example", "iam-verdicts"], options).toString());
const tally = { Allowed: 0, ExplicitlyDenied: 0, ImplicitlyDenied: 0, CannotTell: 0, Disagreements: 0 };
for (const [index, given] of cases.entries()) {
  const [own, other] = [ours[index], await theirs(given)];
  // A deny on a key that eksfix cannot know turns one kind of refusal into the other.
  const isRefusalEitherWay = own === "ImplicitlyDenied" && other === "ExplicitlyDenied" && JSON.stringify(given).includes("aws:SourceVpc");
  const agrees = own === other || own === "CannotTell" || isRefusalEitherWay;
  tally[agrees ? own : "Disagreements"] += 1;
  if (!agrees) console.log(`eksfix: ${own}, iam-simulate: ${other}\n${JSON.stringify(given)}`);
}
console.log(tally);
process.exitCode = tally.Disagreements ? 1 : 0;
