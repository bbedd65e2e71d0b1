from django.db import connection
from django.urls import path
from rest_framework import serializers
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response


class Order(serializers.Serializer):
    email = serializers.EmailField()
    quantity = serializers.IntegerField(min_value=1)
    price = serializers.DecimalField(max_digits=8, decimal_places=2)


@api_view(["POST"])
def quote(request: Request) -> Response:
    order = Order(data=request.data)
    order.is_valid(raise_exception=True)
    total = order.validated_data["quantity"] * order.validated_data["price"]
    return Response({"total": total, "database": connection.vendor})


urlpatterns = [path("quotes", quote)]
