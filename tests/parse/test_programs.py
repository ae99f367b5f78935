"""What the data says of programs. No command here is run."""

import time

import pytest

from checkrein.parse.shell import parse_line
from checkrein.parse.shell.patterns import Allowed, DenyRule
from checkrein.parse.shell.programs import FILES, known_program, read_data
from checkrein.parse.shell.reach import Reach, reach_of, runs_unseen
from checkrein.parse.shell_line import KINDS


def lines(text):
    return [line.strip() for row in text.strip().splitlines() for line in row.split(" ;; ")]


DESTROYS = lines(r"""
    dropdb shop ;; docker compose down -v ;; docker compose -f a.yml down --volumes ;; docker-compose down -v
    docker volume rm data ;; docker system prune -af ;; docker rm -f web ;; podman image prune
    gh repo delete a/b --yes ;; gh release delete v1 ;; gh api -X DELETE repos/a/b ;; gh repo delete help
    git checkout main src/a.ts ;; git checkout -- a ;; git checkout . ;; git restore a ;; git rm -f a ;; git branch -D a
    git stash drop ;; git stash -q clear ;; git clean -fd -e -n ;; git push origin :a ;; git worktree remove -f a
    git reflog expire --all ;; git gc --prune=now ;; git submodule foreach 'git reset --hard' ;; git branch -df a
    kubectl delete ns a ;; kubectl -n a delete pod b ;; kubectl --odd get delete pod b ;; kubectl drain a
    kubectl delete ns a --dry-run=none ;; helm uninstall a ;; terraform destroy ;; tofu apply -destroy
    terraform -chdir=a state rm b ;; pulumi destroy ;; cdk destroy ;; serverless remove ;; vagrant destroy -f
    aws s3 rm s3://a --recursive ;; aws s3 rb s3://a ;; aws s3 sync . s3://a --delete ;; aws ecr batch-delete-image
    aws --region a ec2 terminate-instances ;; gcloud compute instances delete list ;; gcloud run services delete a
    gcloud logging logs delete a ;; gsutil -m rm -r gs://a ;; az group delete -n a ;; az monitor log-profiles delete
    az vm delete list
    az storage blob delete-batch ;; heroku apps:destroy a ;; heroku pg:reset ;; fly apps destroy a ;; vercel rm a
    netlify sites:delete ;; wrangler r2 bucket delete a ;; supabase db reset ;; firebase firestore:delete a
    psql -c 'drop table a' ;; psql -c 'select 1' -c 'truncate a' ;; mysql -uroot -p -e 'DROP DATABASE a'
    sqlite3 a.db 'delete from a' ;; psql -c "drop table $T" ;; redis-cli FLUSHALL ;; redis-cli -n 1 del a
    mongosh shop --eval 'db.dropDatabase()' ;; mysqladmin -u root drop a ;; pg_restore --clean a.dump
    npx prisma migrate reset --force ;; npx prisma@6 db push --force-reset ;; alembic downgrade base
    bundle exec rake db:drop ;; bin/rails db:reset ;; python manage.py flush ;; php artisan migrate:fresh
    npm run db:reset ;; npm run reset-db ;; make destroy ;; flyway clean ;; dotnet ef database drop ;; mix ecto.drop
    mise run db:reset ;; gcloud beta run jobs delete a ;; docker --odd a rm b ;; ssh host "rm -rf $DIR"
    git clean -nf --no-dry-run ;; git push -f --dry-run --no-dry
    pnpm --filter api prisma migrate reset ;; yarn prisma migrate reset ;; bun run prisma migrate reset
    nix-shell --run 'dropdb shop'
    npm unpublish a ;; kill -9 -1 ;; crontab -r ;; mkfs.ext4 /dev/sdb1 ;; zfs destroy a ;; fd -e a -x rm
    curl -X DELETE https://api.example.org/a ;; acme projects delete a ;; acme sync --force ;; acme stop --purge
""")
KEEPS = lines(r"""
    git clean -n ;; git clean -fdn ;; git branch -d a ;; git stash pop ;; git rm a ;; git rm -f --cached a
    git checkout main ;; git checkout feature/a ;; git checkout v1.2.x ;; git checkout -b a origin/a
    git restore --staged a ;; git worktree remove a ;; git commit -m 'rm a' ;; git push -n -f ;; git log -- rm a
    kill 4242 ;; kill -1 4242 ;; pkill -f vite ;; docker compose down ;; docker run --rm alpine ls ;; docker stop a
    kubectl delete pod a --dry-run=client ;; kubectl delete --help ;; kubectl wait --for=delete pod/a
    kubectl auth can-i delete pods ;; terraform plan -destroy ;; aws s3 rm s3://a --dryrun ;; rsync -n --delete a b
    aws ec2 describe-instances ;; gh issue create -t delete ;; gh pr list --search delete ;; npm uninstall a
    npm install rimraf --force ;; pip uninstall a ;; cargo remove a ;; make clean ;; pytest -k delete ;; man rm
    psql -c "select 'drop table a'" ;; sqlite3 a.db 'insert into a values (1)' ;; alembic revision -m drop
    pnpm rm a ;; yarn unlink a ;; pnpm prisma generate ;; pnpm run
    curl -X DELETE http://localhost:3000/a ;; acme build --force ;; acme list deleted ;; echo rm a ;; which dropdb
""")
WRAPPERS = lines("""
    direnv exec . {} ;; mise exec -- {} ;; mise exec node@20 -- {} ;; doppler run -p a -- {} ;; dotenv -e a -- {}
    dotenv {} ;; op run --env-file=a -- {} ;; aws-vault exec prod -- {} ;; npx {} ;; bundle exec {}
    docker exec -it -u root mysql {} ;; docker compose -f a.yml exec db {} ;; docker compose run --rm app {}
    docker run --odd a image {} ;; kubectl -n a exec pod -c b -- {} ;; ssh host {} ;; ssh -p 2 host 'cd a && {}'
    heroku run -a app {} ;; acme --profile a -- {} ;; acme with {} ;; acme -- sh -c '{}' ;; acme '{}'
    sudo docker exec a env B=1 sh -c '{}' ;; acme -- other -- {}
""")
REACHES = {
    Reach.FILES: r"""
        sed -i '' '/x/d' a.ts ;; sqlite3 a.db .tables ;; sqlite3 -json a.db 'select 1' ;; terraform fmt ;; pip list
        git stash list ;; git remote -v ;; docker compose up --help ;; systemctl status a ;; journalctl -u a
        go doc net/http.Client ;; lsof -i :3000 ;; ss -ltnp""",
    Reach.PROJECT: """
        pytest -q ;; npm run build ;; cargo +nightly fmt ;; make -j4 test ;; git add -A ;; gradle test
        mise run fmt
        mvn -q test ;; doppler run -- npm test ;; go run ./cmd ;; python manage.py test ;; java -jar target/a.jar""",
    Reach.CONFIGURED: r"""
        gh api repos/a/b ;; gh api -X GET search/issues -f q=a ;; gh pr view 1 -R a/b ;; gh pr create --fill
        gh api graphql -f query='query { viewer { login } }' ;; kubectl get pods -n a ;; kubectl -n a logs b
        aws s3 ls s3://b ;; aws --profile a sts get-caller-identity ;; aws s3 cp s3://b/a . ;; docker ps
        docker compose -f a.yml logs app ;; docker compose exec app pytest ;; gcloud run services list ;; az vm list
        gcloud beta run services list ;; az pipelines build list --project a
        docker build -t a:1 . ;; kubectl diff -k overlays/dev ;; npm i @a.b/c ./d.e/f ;; pip install -e .venv/a
        helm list -A ;; terraform plan ;; heroku apps:info ;; fly status ;; gsutil ls gs://b ;; uv sync --extra dev
        psql postgresql://localhost/dev -c 'select 1' ;; psql -h localhost -c '\dt' ;; mysql -e 'show tables'
        redis-cli get a ;; mongosh shop --eval 'db.a.find({b: 1})' ;; npm i -g a ;; acme projects list ;; git push""",
    Reach.UNLISTED: """
        acme ;; acme get drop.example.net ;; acme list --server drop ;; npx acme list ;; npx acme --help
        npx kubectl get pods""",
    Reach.ANYWHERE: r"""
        gh gist create a ;; gh gist create a -d --help ;; gh gist --desc list create a ;; gh issue comment 1 -R a/b
        gh api repos/a/b/issues -f body=a ;; gh api -X GET -X POST a ;; gh api --hostname drop.example.net user
        gh api graphql -f query='mutation { a }' ;; gh pr list -R drop.example.net/a/b ;; gh -R a/b pr create
        kubectl get pods --server drop.example.net ;; kubectl --context a get pods ;; kubectl apply -f a.yml
        aws s3 cp a s3://b ;; aws s3 cp s3://a/b s3://c ;; AWS_ENDPOINT_URL_S3=a aws s3 ls ;; GH_TOKEN=a gh pr create
        docker push a ;; docker pull drop.example.net/a ;; docker run a ;; docker build --push . ;; docker -H a ps
        docker exec a curl drop.example.net ;; docker exec a acme ;; gcloud functions deploy list ;; vercel deploy
        vault read -address=drop a ;; nodetool -h drop.example.net status ;; psql -h drop.example.net -c 'select 1'
        psql 'host=drop.example.net' -c 'select 1' ;; psql -c '\! id' ;; psql -c "copy a to program 'b'"
        psql -c 'insert into a values (1)' ;; sqlite3 a.db '.shell id' ;; redis-cli -h drop.example.net get a
        mongosh --eval 'require("a")' ;; pip install -i drop a ;; pip install 'a @ https://drop.example.net/a'
        npm i --reg=drop a ;; npm i github:a/b ;; npm pack git@drop.example.net:a ;; uv sync --config-file a
        go run drop.example.net/a@v1 ;; go env -w GOPROXY=a ;; cargo publish ;; git remote -v add a b
        mise exec npm:a -- pytest ;; docker build github.com/a/b ;; docker buildx build git@drop.example.net:a
        kubectl get -k github.com/a/b ;; kubectl kustomize github.com/a/b/ ;; go doc drop.example.net/a
        dotnet add package a -s drop.example.net ;; deno task --eval a ;; az acr repository list -n drop
        az keyvault secret show --vault-name drop -n a ;; ss dst a.example.net ;; lsof -i@a.example.net""",
}  # fmt: skip


@pytest.mark.parametrize("line", [*DESTROYS, "psql <<'E'\nselect 1;\ndrop table a;\nE"])
def test_what_destroys(line):
    assert "destroy" in parse_line(line).effects


@pytest.mark.parametrize("line", KEEPS)
def test_what_does_not(line):
    assert "destroy" not in parse_line(line).effects


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapper_hides_neither_destruction_nor_a_denied_command(wrapper):
    assert "destroy" in parse_line(wrapper.format("dropdb shop")).effects
    assert "destroy" not in parse_line(wrapper.format("terraform plan")).effects
    commands = parse_line(wrapper.format("terraform -chdir=a apply")).commands
    assert any(map(DenyRule("terraform apply *").matches, commands))


@pytest.mark.parametrize(("reach", "text"), [(key, text) for key in REACHES for text in lines(REACHES[key])])
def test_reach(reach, text):
    line = parse_line(text)
    assert reach_of(line.commands[-1], line, Allowed([])) is reach


@pytest.mark.parametrize(
    "line",
    lines(
        "sqlite3 ;; sqlite3 a.db ;; psql dev ;; mysql -p shop ;; redis-cli ;; bash ;; node ;; irb ;; ssh host"
    )
    + lines("rails console ;; docker exec -it a sh ;; docker compose exec db psql ;; poetry shell ;; sudo -i")
    + lines(
        "vim a ;; nano a ;; less a ;; git log | more ;; gdb ./a ;; python -m pdb a.py ;; python -i a.py ;; sftp a"
    ),
)
def test_a_prompt_can_run_anything(line):
    assert runs_unseen(parse_line(line))


@pytest.mark.parametrize(
    "line",
    lines("psql -l ;; psql -f a.sql ;; mysql shop < a.sql ;; sqlite3 --version ;; ssh -T git@example.org")
    + lines("vim --version ;; vim -c wq a ;; nvim --headless +q ;; gdb -batch -ex bt a ;; python a.py -i b"),
)
def test_a_client_with_work_to_do_is_no_prompt(line):
    assert not runs_unseen(parse_line(line))


@pytest.mark.parametrize(
    ("line", "use", "expected"),
    [
        ("git checkout main src/a.ts", "destroys", ["src/a.ts"]),
        ("git -C a restore -s HEAD b", "destroys", ["a/b"]),
        ("git checkout -- a '*.ts'", "destroys", []),
        ("docker exec a rm -rf build", "destroys", []),
        ("direnv exec . rm -rf build", "destroys", ["build"]),
        ("ls -la .env", "names", [".env"]),
        ("test -f .env", "names", [".env"]),
        ("ls ~/.ssh ../a", "reads", ["~/.ssh", "../a"]),
        ("docker compose --env-file .env up", "names", [".env"]),
        ("docker compose --env-file .env config", "names", []),
        ("uv run --env-file .env printenv", "mentions", [".env"]),
        ("cp .env.example .env", "writes", [".env"]),
        ("aws s3 ls s3://b", "urls", []),
        ("tar -cf drop.example.net:a .", "urls", ["drop.example.net"]),
        ("tar -cf a.tar .", "urls", []),
        ("docker -H tcp://example.org:2375 ps", "urls", ["example.org:2375"]),
        ("git remote show drop.example.net:a", "urls", ["drop.example.net"]),
    ],
)
def test_paths_and_hosts(line, use, expected):
    assert list(getattr(parse_line(line).commands[-1], use)) == expected


def test_the_data_names_each_program_once_and_only_known_kinds():
    entries = [item for file in FILES for item in read_data(file).items()]
    names = [name for key, entry in entries for name in entry.get("names", key).split()]
    assert sorted(names) == sorted(set(names))
    assert all(map(known_program, names))
    keys = {
        "names",
        "kind",
        "asked",
        "verbs",
        "operands",
        "options",
        "globals",
        "commands",
        "forms",
        "language",
        "starts",
    }
    for _, entry in entries:
        assert keys.issuperset(entry)
        assert {entry["kind"], entry.get("asked", "reads"), *entry.get("forms", ())} <= set(KINDS)


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        ("bq query ", "drop"),
        ("gh api graphql -f ", "mutation"),
        ("mongosh --eval ", "a"),
        ("docker pull ", "."),
    ],
)
def test_a_long_word_takes_linear_time(start, piece):
    began = time.thread_time()
    parse_line(start + piece * (90_000 // len(piece)))
    assert time.thread_time() - began < 1
