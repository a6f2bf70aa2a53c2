FROM scratch
COPY . /all
COPY app/logs /logs/
COPY app/src/* /some/
